"""Where NVIDIA's driver and runtime answer with no GPU, the stand-ins give the same answers."""

import json
import re
import sys
import textwrap

from support.frameworks import FrameworkTest
from support.harness import FAKES, SOURCE

STAND_INS = {"LD_LIBRARY_PATH": f"{FAKES / 'driver'}:{FAKES / 'runtime' / '13.0'}"}
ENTRY = re.compile(r"ENTRY\((\w+), (\d+),")


class Agreement(FrameworkTest):
    def assert_agree(self, source, *arguments):
        """The script prints a JSON object. What the stand-in leaves out is not compared."""
        script = "import json, sys; from ctypes import *" + textwrap.dedent(source)
        real, played = (
            json.loads(self.bare(sys.executable, "-c", script, *arguments, env=machine).stdout)
            for machine in (self.real_driver(), STAND_INS)
        )
        self.assertGreater(len(played), 20)
        self.assertEqual(played, {key: real.get(key) for key in played})

    def test_a_name_and_version_lead_to_the_same_symbol(self):
        table = (SOURCE / "tests/fakes/driver/proc_address.cpp").read_text()
        wanted = [each for each in ENTRY.findall(table) if int(each[1]) <= 13000]
        source = """
            look_up = CDLL("libcuda.so.1").cuGetProcAddress_v2
            symbols = {}
            for name, since in json.loads(sys.argv[1]):
                for version, flags in ((int(since), 0), (13000, 0), (13000, 2)):
                    address, info = c_void_p(), (c_char_p * 4)()
                    look_up(name.encode(), byref(address), version, c_uint64(flags), None)
                    CDLL(None).dladdr(address, info)
                    symbols[f"{name} {version} {flags}"] = info[2] and info[2].decode()
            print(json.dumps(symbols))
            """
        self.assert_agree(source, json.dumps(wanted))

    def test_the_drivers_statuses_have_the_same_words(self):
        source = """
            driver, words = CDLL("libcuda.so.1"), {}
            for status in range(1000):
                name, text = c_char_p(), c_char_p()
                if driver.cuGetErrorName(status, byref(name)) == 0:
                    driver.cuGetErrorString(status, byref(text))
                    words[status] = name.value.decode()
                    if text.value != b"see cuda.h":
                        words[name.value.decode()] = text.value.decode()
            print(json.dumps(words))
            """
        self.assert_agree(source)

    def test_the_runtimes_statuses_have_the_same_words(self):
        source = """
            runtime, words = CDLL("libcudart.so.13"), {}
            for status in range(1000):
                for function in (runtime.cudaGetErrorName, runtime.cudaGetErrorString):
                    function.restype = c_char_p
                    if (text := function(status).decode()) != "unrecognized error code":
                        words[f"{function.__name__} {status}"] = text
            print(json.dumps(words))
            """
        self.assert_agree(source)
