"""Starts `--python` in any interpreter that has this folder on its PYTHONPATH, then steps aside.

Every Python must be able to parse this file, however old.
"""

# ruff: noqa: PTH100, PTH120
import os
import sys

PACKAGE = "_vktrace_startup"  # the program's own vktrace, or its lack of one, stays as it is


def _trace_functions(folder):  # type: (str) -> None
    package = type(sys)(PACKAGE)
    package.__path__ = [os.path.dirname(os.path.dirname(folder))]
    sys.modules[PACKAGE] = package
    __import__(PACKAGE + ".annotate.functions")
    writer = package.annotate.writer.inherited_writer()
    if writer and writer.control.python:
        package.tracer = package.annotate.functions.FunctionTracer(writer)  # type: ignore[attr-defined]
        package.tracer.start()


def _main():  # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path_importer_cache.pop(folder, None)
    this_module = sys.modules.pop("sitecustomize")  # noqa: F841 (Python 2 would empty it)
    try:
        # If the user has none, `site` ignores the error, as it would have without this file.
        __import__("sitecustomize")
    finally:
        try:
            if sys.version_info[:2] < (3, 10):  # noqa: UP036
                raise RuntimeError("it needs Python 3.10 or later")
            _trace_functions(folder)
        except Exception as error:
            sys.stderr.write(
                "vktrace: --python leaves out " + sys.executable + ": " + str(error) + "\n"
            )


if __name__ == "sitecustomize":
    _main()
