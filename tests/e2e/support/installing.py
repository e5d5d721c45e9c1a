"""Ways to install a package, none of which touches this machine's own folders."""

import re
import shutil
import sys
from pathlib import Path


class Installing:
    def succeeds(self, *command, **options):
        result = self.bare(*command, **options)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def unpack(self, tarball):
        folder = self.folder / "my tools"
        folder.mkdir(exist_ok=True)
        self.succeeds("tar", "-xf", tarball, "-C", folder)
        return folder / tarball.name.removesuffix(".tar.gz")

    def pip_install(self, what):
        """Into a new environment, whose bin/ is returned."""
        self.succeeds(sys.executable, "-m", "venv", "python")
        self.succeeds("python/bin/pip", "install", what, timeout=None)
        return self.folder / "python" / "bin"

    def assert_deb_preloads_by_name(self, deb):
        as_root = ("unshare", "--map-root-user")
        self.need(self.bare(*as_root, "true").returncode == 0, "user namespaces are not allowed")
        root = self.folder / "root"
        (root / "var/lib/dpkg").mkdir(parents=True)
        (root / "var/lib/dpkg/status").touch()
        dpkg = ("dpkg", f"--root={root}", "--log=dpkg.log", "--force-depends", "--force-bad-path")
        self.succeeds(*as_root, *dpkg, "--install", deb)
        # The smallest system that can list what a program would load.
        program = shutil.which("true")
        for file in (program, *re.findall(r"(/\S+) \(", self.succeeds("ldd", program))):
            copy = root / Path(file).relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        loader = self.succeeds("readelf", "-p", ".interp", program).split()[-1]
        listing = (loader, "--preload", "libgputrace.so", "--list", program)
        loaded = self.succeeds(*as_root, f"--root={root}", *listing)
        self.assertIn("libgputrace.so => /usr/lib/libgputrace.so", loaded)
        return root
