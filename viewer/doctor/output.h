#pragma once

#include <cstdio>

#include "doctor/examination.h"

namespace gputrace::viewer {

void write_examination_text(const doctor::Examination& examination, std::FILE* stream);
void write_examination_json(const doctor::Examination& examination, std::FILE* stream);

}  // namespace gputrace::viewer
