"""A GPU timeline tracer for unmodified Vulkan programs."""

# Each name loads on first use, since the commands and the build import this package too.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from vktrace import compute
    from vktrace.annotate.spans import counter, mark, span
    from vktrace.api.losses import VktraceWarning
    from vktrace.api.summary import Summary
    from vktrace.api.timeline import Submission, Timeline, load
    from vktrace.api.tracer import Tracer, enable
    from vktrace.compute.devices import devices
    from vktrace.errors import VktraceError
    from vktrace.timeline.model import Category, Measure, State
    from vktrace.version import __version__

__all__ = [
    "Category",
    "Measure",
    "State",
    "Submission",
    "Summary",
    "Timeline",
    "Tracer",
    "VktraceError",
    "VktraceWarning",
    "__version__",
    "compute",
    "counter",
    "devices",
    "enable",
    "load",
    "mark",
    "span",
]

_MODULES = {
    "api.summary": ("Summary",),
    "annotate.spans": ("counter", "mark", "span"),
    "compute": ("compute",),
    "compute.devices": ("devices",),
    "errors": ("VktraceError",),
    "api.timeline": ("Submission", "Timeline", "load"),
    "timeline.model": ("Category", "Measure", "State"),
    "api.tracer": ("Tracer", "enable"),
    "api.losses": ("VktraceWarning",),
    "version": ("__version__",),
}

if not TYPE_CHECKING:  # a type checker would let it stand for any misspelt name

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module_name, names in _MODULES.items():
            if name in names:
                module = import_module(f"{__name__}.{module_name}")
                globals()[name] = module if name == module_name else getattr(module, name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
