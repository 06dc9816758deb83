"""What pyproject.toml cannot say: the optional C library, and the workflow inside the wheel."""

import shutil
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py

WORKFLOW = ("Snakefile", "config", "envs", "examples", "profiles", "workflow")
GENERATED = shutil.ignore_patterns(".*", "__pycache__", "data", "results", "*.onnx*")


class BuildWithWorkflow(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        bundle = Path(self.build_lib, "tensorbake", "bundle")
        shutil.rmtree(bundle, ignore_errors=True)
        bundle.mkdir(parents=True)
        for name in WORKFLOW:
            if Path(name).is_dir():
                shutil.copytree(name, bundle / name, ignore=GENERATED)
            else:
                shutil.copy(name, bundle / name)


# Loaded with ctypes and free of Python's ABI, so one build serves every conda environment.
kernels = Extension(
    "tensorbake.imaging.native._kernels",
    sources=sorted(str(path) for path in Path("src/tensorbake/imaging/native").glob("*.c")),
    depends=sorted(str(path) for path in Path("src/tensorbake/imaging/native").glob("*.h")),
    # A fused multiply-add would round the filter weights differently from Pillow.
    extra_compile_args=["-O3", "-std=c11", "-ffp-contract=off"],
    libraries=["m"],
    py_limited_api=True,
    optional=True,
)

setup(
    ext_modules=[kernels] if kernels.sources else [],
    cmdclass={"build_py": BuildWithWorkflow},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
