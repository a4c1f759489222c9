"""A small image pipeline to trace: it turns a noisy photo into an inked drawing."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vktrace.errors import VktraceError

SHADERS = Path(__file__).parent / "compute" / "demo_shaders"
RUNS = 8
TILE_SIDE, GPU_SIDE = 128, 2048
GROUP_WIDTH, GROUP_HEIGHT = 32, 8
DENOISE_RADIUS, DISTANCE_FALLOFF, CONTRAST_FALLOFF = 5, 0.05, 20.0
BLUR_RADIUS, BLUR_FALLOFF = 12, 0.08
INK_STRENGTH = 3.0

Pixels = NDArray[np.uint8]


def noisy_tile() -> Pixels:
    y, x = np.indices((TILE_SIDE, TILE_SIDE)) - TILE_SIDE / 2
    rings = np.where(np.hypot(x, y) % 32 < 16, 190, 70)
    noise = np.random.default_rng(0).integers(-25, 26, rings.shape)
    return np.asarray(rings + noise, np.uint8)


def draw_on_device(tile: Pixels, shaders: Path = SHADERS) -> tuple[Pixels, str]:
    """The drawing of a photo made of such tiles, and the name of the device that drew it."""
    from vktrace.compute import Device

    with Device() as device:
        # A GPU needs far more work than a CPU before its kernels last long enough to look at.
        side = TILE_SIDE if device.info["device_type"] == "cpu" else GPU_SIDE
        shape, groups = (side, side), (side // GROUP_WIDTH, side // GROUP_HEIGHT)
        unpack, sobel, ink = (
            device.kernel(shaders / f"{name}.spv", constants={0: side})
            for name in ("unpack", "sobel", "ink")
        )
        bilateral = device.kernel(shaders / "bilateral.spv", constants={0: side, 1: DENOISE_RADIUS})
        blur = device.kernel(shaders / "blur.spv", constants={0: side, 1: BLUR_RADIUS})

        photo, drawing = (device.empty(shape, np.uint8, name=name) for name in ("photo", "drawing"))
        noisy, clean, rows, soft, edges = (
            device.empty(shape, name=name) for name in ("noisy", "clean", "rows", "soft", "edges")
        )
        photo.array[:] = np.tile(tile, (side // TILE_SIDE,) * 2)

        frame = device.sequence("frame")
        with frame.label("load"):
            frame.upload(photo)
            frame.dispatch(unpack, [photo, noisy], groups)
        with frame.label("filter"):
            with frame.label("denoise"):
                falloffs = [DISTANCE_FALLOFF, CONTRAST_FALLOFF]
                frame.dispatch(bilateral, [noisy, clean], groups, push=falloffs)
            with frame.label("find edges"):
                frame.dispatch(blur, [clean, rows], groups, push=[1, 0, BLUR_FALLOFF])
                frame.dispatch(blur, [rows, soft], groups, push=[0, 1, BLUR_FALLOFF])
                frame.dispatch(sobel, [soft, edges], groups)
        with frame.label("store"):
            quads = (groups[0] // 4, groups[1])
            frame.dispatch(ink, [clean, edges, drawing], quads, push=[INK_STRENGTH])
            frame.download(drawing)

        for _ in range(RUNS):
            frame.eval()
        return drawing.array.copy(), device.info["device_name"]


def draw_with_numpy(tile: Pixels) -> NDArray[np.float64]:
    def shifted(image: NDArray[np.float64], x: int, y: int) -> NDArray[np.float64]:
        return np.roll(image, (-y, -x), (0, 1))

    noisy = tile / 255
    total, weights = np.zeros_like(noisy), np.zeros_like(noisy)
    for x, y in product(range(-DENOISE_RADIUS, DENOISE_RADIUS + 1), repeat=2):
        value = shifted(noisy, x, y)
        weight = np.exp(
            -DISTANCE_FALLOFF * (x * x + y * y) - CONTRAST_FALLOFF * (value - noisy) ** 2
        )
        total += weight * value
        weights += weight
    soft = clean = total / weights

    offsets = np.arange(-BLUR_RADIUS, BLUR_RADIUS + 1)
    for axis in (1, 0):
        copies = [np.roll(soft, offset, axis) for offset in offsets]
        soft = np.average(copies, axis=0, weights=np.exp(-BLUR_FALLOFF * offsets**2))

    around = list(product((-1, 0, 1), repeat=2))
    across = sum(x * (2 - abs(y)) * shifted(soft, x, y) for x, y in around)
    down = sum(y * (2 - abs(x)) * shifted(soft, x, y) for x, y in around)
    return np.asarray(255 * clean * np.exp(-INK_STRENGTH * np.hypot(across, down)))


def check(drawing: Pixels, tile: Pixels) -> None:
    """The image's edges wrap around, so each of its tiles must equal the drawing of one tile."""
    expected = np.tile(draw_with_numpy(tile), (len(drawing) // len(tile),) * 2)
    if wrong := np.count_nonzero(abs(drawing - expected) > 1):
        raise VktraceError(
            f"{wrong:,} of the demo's pixels differ from NumPy's. Try another Vulkan driver."
        )


def main() -> None:
    tile = noisy_tile()
    try:
        drawing, device_name = draw_on_device(tile)
        check(drawing, tile)
    except VktraceError as error:
        sys.exit(f"vktrace: {error}")
    side = len(drawing)
    print(f"Drew a {side} × {side} image {RUNS} times on {device_name}. It matches NumPy's.")


if __name__ == "__main__":
    main()
