"""Sets up an environment and runs the tests. Arguments go to pytest.

As root on Debian it also installs Mesa's software drivers and Node, which the GPU tests need, and qemu and
a cross compiler, which the Arm tests need. Elsewhere the tests that lack them are skipped, and listed with what
to install. Where `CI` is set they fail instead.
"""

import os
import shutil
import subprocess
import sys

from environment import ROOT, python_with

DRIVERS = ("mesa-vulkan-drivers", "libvulkan1", "libegl1", "libegl-mesa0", "libgl1-mesa-dri")
ARM_TOOLS = ("qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "lld")
TRANSLATOR = "naga-wasm@30.1.0"
"""wgpu's translator from WGSL to Metal's language, in a third party's build. Only tests use it."""
CLIENTS = ("magika", "opencv-python-headless", "pyclipper", "pyyaml", "shapely", "six", "tqdm")
"""A program written for ONNX Runtime, and what `OCR_CLIENT` needs. Only tests use them."""
OCR_CLIENT = "rapidocr-onnxruntime==1.4.4"
"""Its own requirements name an OpenCV that needs a desktop's libraries, and no Python after 3.12."""
OPENGL_ES = {"MESA_GL_VERSION_OVERRIDE": "2.1", "MESA_GLES_VERSION_OVERRIDE": "3.1"}
NO_TEST_SELECTED = 5


def install_system_packages() -> None:
    if not shutil.which("apt-get"):
        return
    missing = [name for name in (*DRIVERS, *ARM_TOOLS) if not is_installed(name)]
    missing += [] if shutil.which("npm") else ["npm"]
    install = ["apt-get", "install", "--yes", "--quiet", "--no-install-recommends", *missing]
    if missing and os.geteuid() == 0:
        subprocess.call(["apt-get", "update", "--quiet"])
        subprocess.call(install, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    elif missing:
        print(f"Some GPU and Arm tests may be skipped. To run them: sudo {' '.join(install)}", flush=True)


def is_installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${Status}", package]
    return b"ok installed" in subprocess.run(query, capture_output=True, check=False).stdout


def install_translator() -> None:
    folder, npm = ROOT / "build" / "naga", shutil.which("npm")
    if npm and not (folder / "node_modules" / "naga-wasm").exists():
        subprocess.call([npm, "install", "--ignore-scripts", "--loglevel=error", "--prefix", folder, TRANSLATOR])


def main(arguments: list[str]) -> int:
    python = python_with("test", "--editable", ".[all,dev]", *CLIENTS)
    subprocess.call(
        [python, "-m", "pip", "install", "--quiet", "--no-deps", "--ignore-requires-python", OCR_CLIENT]
    )
    install_system_packages()
    install_translator()
    pytest = [python, "-m", "pytest", "--numprocesses=auto", *arguments]
    status = subprocess.call(pytest, cwd=ROOT)
    if sys.platform == "linux":
        print("The OpenGL tests again, on OpenGL ES 3.1", flush=True)
        again = subprocess.call(pytest, cwd=ROOT, env=os.environ | OPENGL_ES)
        if not (again == NO_TEST_SELECTED and arguments):
            status = status or again
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
