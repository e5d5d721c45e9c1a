"""Reads a library's headers with clang."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import clang_ast
from c_types import Declarations
from libraries import Library, Unavailable

# The interop headers need only these names, so no graphics SDK has to be installed.
_STAND_INS = {
    "GL/gl.h": "typedef unsigned GLuint, GLenum; typedef int GLint;",
    "EGL/egl.h": "typedef int EGLint; typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;",
    "EGL/eglext.h": "",
    "vdpau/vdpau.h": "typedef unsigned VdpDevice, VdpVideoSurface, VdpOutputSurface;"
    "typedef int VdpGetProcAddress(VdpDevice, unsigned, void **);",
}

# Leaves out large headers that declare no export: C++ templates, mathematics and vector types.
_PRELUDE = """
#define __CUDA_RUNTIME_H__
#define __CUDA_FP16_H__
#define CUDA_FP16_H_JNESTUG4
#define __CUDA_BF16_H__
#define __CUDA_FP8_H__
#define _GLIBCXX_MATH_H
#define _MATH_H
#undef __MMX__
#undef __SSE__
#undef __SSE2__
#include <stddef.h>
#include <stdint.h>
extern "C" { float fabsf(float), sqrtf(float); double fabs(double), sqrt(double); }
struct __half { unsigned short bits; };
struct __nv_bfloat16 { unsigned short bits; };
"""

_TOOLCHAIN_HEADERS = ("crt/host_runtime.h", "crt/device_functions.h")
_TOOLCHAIN_FUNCTION = re.compile(r'^extern (?:"C" )?([\w *]+ CUDARTAPI __cuda\w+\([^;{]*\);)', re.M)
_MACRO = re.compile(r"^#define ((?:cu|CU|CL_)\w+) (.+)$", re.M)
_CAST = re.compile(r"\(\s*(?:cl_\w+|int|unsigned(?: int)?)\s*\)")
_SUFFIX = re.compile(r"\b(0[xX][0-9a-fA-F]+|\d+)[uUlL]+\b")


def read(library: Library, folders: Sequence[Path]) -> Declarations:
    """Everything that the library's headers declare, under each of its ways to include them."""
    if not _find(library.views[0].headers[0], folders):
        places = ", ".join(map(str, folders))
        raise Unavailable(f"{library.views[0].headers[0]} is not in {places}")
    found = Declarations()
    for view in library.views:
        source = [_PRELUDE, *(f"#define {macro}" for macro in view.defines)]
        if library.name not in ("opencl", "cuda"):
            source.append("#include <cuda_runtime_api.h>")
        source += [
            f"#include <{name}>"
            for name in view.headers
            if name in _STAND_INS or _find(name, folders)
        ]
        if library.name == "cudart":
            source += _toolchain_declarations(folders)
        # An old cuDNN or cuBLAS may come without the runtime's headers that it includes.
        found.add(parse("\n".join(source), [*folders, *library.installed_headers()]))
    return found


def parse(source: str, folders: Sequence[Path]) -> Declarations:
    with tempfile.TemporaryDirectory() as stand_ins:
        for name, text in _STAND_INS.items():
            path = Path(stand_ins, name)
            path.parent.mkdir(exist_ok=True)
            path.write_text("#pragma once\n" + text)
        # A system folder given with -I would be searched out of order.
        search = [
            f"-I{folder}" for folder in (stand_ins, *folders) if str(folder) != "/usr/include"
        ]
        expanded = _clang(["-E", "-P", "-dD", *search], source)
    # Parsing the expanded text keeps the vendors' long comments out of the tree.
    code = re.sub(r"^#.*$", "", expanded, flags=re.M)
    found = clang_ast.read(json.loads(_clang(["-fsyntax-only", "-Xclang", "-ast-dump=json"], code)))
    macros = dict(_MACRO.findall(expanded))
    for name in macros:
        if (value := _evaluate(name, macros, found.constants)) is not None:
            found.constants[name] = value
    return found


def _evaluate(name: str, macros: dict[str, str], constants: dict[str, int]) -> int | None:
    text = name
    for _ in range(8):
        text = _SUFFIX.sub(r"\1", _CAST.sub("", text))
        text = re.sub(
            r"\b[A-Za-z_]\w*",
            lambda word: f"({macros.get(word[0], constants.get(word[0], '?'))})",
            text,
        )
        if "?" in text:
            return None
        if re.fullmatch(r"(0[xX][0-9a-fA-F]+\b|\d+\b|[-+|&~() ]|<<|>>)+", text):
            try:
                # Only numbers and integer operators are left, which Python reads as C does.
                return int(eval(text, {"__builtins__": {}}))
            except (SyntaxError, TypeError):
                return None
    return None


def _toolchain_declarations(folders: Sequence[Path]) -> list[str]:
    """The entry points that nvcc's code calls. Their headers compile only under nvcc."""
    paths = filter(None, (_find(name, folders) for name in _TOOLCHAIN_HEADERS))
    return [
        'extern "C" ' + declaration.replace("CUDARTAPI", "")
        for path in paths
        for declaration in _TOOLCHAIN_FUNCTION.findall(path.read_text(errors="replace"))
    ]


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _clang(arguments: list[str], source: str) -> str:
    program = shutil.which(os.environ.get("CLANG", "clang"))
    if not program:
        raise Unavailable("clang is not installed; install it, or name one in $CLANG")
    command = [
        program,
        "--target=x86_64-linux-gnu",
        "-x",
        "c++",
        "-std=c++14",
        "-w",
        *arguments,
        "-",
    ]
    done = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise ValueError(f"clang cannot read the headers:\n{done.stderr}")
    return done.stdout
