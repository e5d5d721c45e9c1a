#pragma once

// Which releases of Python packages are installed. pip may have changed them by the time that the
// report is read, so they are listed here.
namespace gputrace::preload::python {

// Lists each site-packages folder that a loaded module or this thread's frames are in, once.
void record_packages();
void forget_packages();

}  // namespace gputrace::preload::python
