"""The renderer's programs on each back end, with XLA's array operations as the reference."""

import ctypes
import dataclasses
import functools
import importlib.util
import mmap
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pytest
from helpers import run_python
from warps import emulated_gpu

import svibjax
from renderers import meshes
from svibjax import renderers as r
from svibjax.kernels import ffi, primitive
from svibjax.kernels.assembly import optimised, target_machine
from svibjax.kernels.native import native_code
from svibjax.tasks.catalogue_scenes.scene import build_scene, draw_appearance

SIZE = (22, 30)  # no whole number of any back end's tiles
OUTPUTS = ("depth", "normals", "amodal_masks")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs pthread barriers, mprotect or ptxas")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Between them, they reach every stage of the renderer."""
    meshes.torus().export(path := tmp_path_factory.mktemp("mesh") / "torus.stl")
    picture = r.load_texture(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8))
    parts = [r.Part(r.Kind.BOX, (0.7, 0.5, 0.3), rounding=0.1), r.Part(r.Kind.ELLIPSOID, 0.5, (0, 0, 0.5))]
    objects = [
        r.Object(parts, (-1, 0, 0.3), material=r.Material((0.8, 0.3, 0.1), texture=r.Texture.CHAINMAIL)),
        r.load_mesh(path, size=2.0, up="z")._replace(position=(0.8, 0.3, 0.6), material=r.Material(metallic=0.5)),
    ]
    lights = [r.lamp((5, -3, 6), 300, radius=0.4), r.sun((-0.4, -0.2, 0.9), 1.0)]
    studio = r.make_scene(
        objects, r.Camera((3.0, -4.0, 2.0)), lights, r.Ground(r.Material(texture=picture)), tone_curve="filmic"
    )
    catalogue = dataclasses.replace(svibjax.make("stupd/static").catalogue, look="natural")
    frame = draw_appearance(jax.random.bits(jax.random.key(1), (200,), np.uint32), 4.0)
    frame |= {
        "variants": np.array([5, 25]),
        "sizes": np.ones((2, 3), "f"),
        "colors": frame["colors"][:2],
        "positions": np.array([[-0.6, 0, 0.5], [0.6, 0.4, 0.5]], "f"),
        "rotations": np.stack([r.rotation(z=0.5), r.rotation(z=2.0)]),
        "focal": np.float32(1.0),
        "camera_position": np.array([0, -3, 1], "f"),
        "camera_rotation": np.array([[1, 0, 0], [0, -0.14, -0.99], [0, 0.99, -0.14]], "f"),
    }
    sprites = r.Sprites([3, 1, 0], [[0.3, 0.5], [0.5, 0.5], [0.8, 0.2]], 0.3, np.eye(3), [0.1, 1.0, 0.0], [2, 1, 0])
    return {
        "studio": studio,
        "landscape": build_scene(catalogue, frame, SIZE),
        "sprites": r.rendering.checked_scene(sprites),
    }


def draw(scene):
    outputs = OUTPUTS[2:] if isinstance(scene, r.Sprites) else OUTPUTS
    return jax.device_get(r.render(scene, SIZE, outputs=outputs))


def gradient(scene):
    def moved(shift):
        if isinstance(scene, r.Sprites):
            return scene._replace(position=scene.position + shift)
        return jax.tree.map(lambda leaf: leaf + shift if leaf is scene.objects.position else leaf, scene)

    return jax.jit(jax.grad(lambda shift: (r.render(moved(shift), (8, 16), softness=1.0).image ** 2).sum()))(0.01)


def assert_agree(found, expected):
    assert expected.image.std() > 0.05 and len(np.unique(expected.mask)) > 2
    assert np.mean((found.image - expected.image) ** 2) < 1e-6  # 60 dB
    for name in expected.keys() - {"image"}:
        assert np.isclose(found[name], expected[name], atol=2e-3).mean() > 0.995, name


@on_linux
@pytest.mark.parametrize(
    "name", ["sprites", *(pytest.param(name, marks=pytest.mark.slow) for name in ("studio", "landscape"))]
)
def test_the_cpus_and_the_gpus_code_give_the_pixels_of_the_reference(scenes, name, monkeypatch):
    native = draw(scenes[name])
    with emulated_gpu():
        emulated = draw(scenes[name])
    monkeypatch.setenv("SVIBJAX_KERNELS", "xla")
    reference = draw(scenes[name])
    assert_agree(native, reference)
    assert_agree(emulated, reference)


@on_linux
@pytest.mark.parametrize("name", ["sprites", pytest.param("studio", marks=pytest.mark.slow)])
def test_the_back_ends_give_one_gradient(scenes, name, monkeypatch):
    native = gradient(scenes[name])
    with emulated_gpu():
        emulated = gradient(scenes[name])
    monkeypatch.setenv("SVIBJAX_KERNELS", "xla")
    assert abs(native) > 0.1
    np.testing.assert_allclose([native, emulated], gradient(scenes[name]), rtol=2e-3)


@on_linux
@pytest.mark.slow
def test_ptxas_assembles_every_kernel_for_an_h100(scenes, tmp_path):
    ptxas = Path(importlib.util.find_spec("nvidia.cuda_nvcc").submodule_search_locations[0], "bin/ptxas")
    task = svibjax.make("dynamics/dsprites/M-NA", steps=2)
    with emulated_gpu(runs=False) as kernels:
        for scene in scenes.values():
            draw(scene), gradient(scene)
        jax.jit(task.sample).lower(np.arange(64))
    assert len(kernels) > 40
    for text in kernels:
        (source := tmp_path / "kernel.ptx").write_text(text)
        subprocess.run([ptxas, "--gpu-name=sm_90", "-O1", source, "-o", os.devnull], check=True)


def programs_of(function, *arguments):
    def inside(jaxpr):
        for equation in jaxpr.eqns:
            yield from [equation.params["program"]] if "program" in equation.params else []
            yield from inside(equation.params["jaxpr"]) if "jaxpr" in equation.params else []

    return [*inside(jax.make_jaxpr(function)(*arguments))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("triple", "processor", "instruction"),
    [
        ("x86_64-unknown-linux-gnu", "haswell", "%ymm"),
        ("x86_64-unknown-linux-gnu", "znver4", "%zmm"),
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "fmla"),
        ("arm64-apple-darwin", "apple-m1", "fmla"),
    ],
)
def test_the_programs_compile_for_other_processors(scenes, triple, processor, instruction):
    machine = target_machine(triple, processor)
    for scene in scenes.values():
        (program,) = programs_of(functools.partial(r.render, image_size=SIZE, dtype="uint8"), scene)
        text = ffi.handler_text(program, native_code(program).text, "handler")
        assert instruction in machine.emit_assembly(optimised(text, machine))


def between_guard_pages(array, at_the_end):
    """A copy that touches an unreadable page, at its start or at its end."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, size + mmap.PAGESIZE):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), mmap.PAGESIZE, 0)
    copy = memory[mmap.PAGESIZE + at_the_end * (size - array.nbytes) :][: array.nbytes].view(array.dtype)
    copy[:] = array.ravel()
    return copy


def run_between_guard_pages(program, operands, examples):
    """Stands in for XLA's call. An access out of bounds stops the process."""
    code, machine = native_code(program), target_machine(llvm.get_process_triple(), llvm.get_host_cpu_name())
    module = optimised(code.text.replace("internal void @example", "void @example"), machine)
    builder = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(module)).add_current_process()
    library = builder.export_symbol("example").link(llvm.create_lljit_compiler(use_jit_link=True), "guarded")

    def on_host(*given):
        blank = [np.full(table.size, 111, table.dtype) for table in program.results]
        for at_the_end in (False, True):
            arrays = [*map(np.asarray, given), *blank, np.full(code.scratch_bytes, 255, np.uint8)]
            *buffers, scratch = (between_guard_pages(each, at_the_end) for each in arrays)
            notes = np.array([(buffer.ctypes.data, 1) for buffer in buffers], np.int64)
            example = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)(library["example"])
            example(notes.ctypes.data, 0, scratch.ctypes.data)
        return [np.array(buffer)[None] for buffer in buffers[len(given) :]]

    return jax.pure_callback(
        on_host, [jax.ShapeDtypeStruct((1, each.size), each.dtype) for each in program.results], *operands
    )


@on_linux
@pytest.mark.parametrize("name", ["sprites", "studio", "landscape"])
def test_no_number_in_a_scene_makes_a_kernel_leave_its_buffers(scenes, name, monkeypatch):
    rng, scene = np.random.default_rng(0), scenes[name]
    wild = {
        "f": [np.nan, np.inf, -np.inf, 3e38, -1e20, 1e-40, 0, -1],
        "i": [2**31 - 1, -(2**31), -1, 63, 64, 999, 2**20],
    }

    def spoiled(share, leaf):
        leaf = np.asarray(leaf)
        others = rng.choice(wild.get(leaf.dtype.kind, [0, 1]), leaf.shape).astype(leaf.dtype)
        return np.where(rng.random(leaf.shape) < share, others, leaf)

    sound = draw(scene)
    monkeypatch.setattr(primitive, "run_natively", run_between_guard_pages)
    jax.clear_caches()
    guarded = jax.jit(lambda scene: r.render(scene, SIZE, outputs=["amodal_masks"]))
    assert_agree(sound, jax.device_get(guarded(scene)))
    images = [
        guarded(jax.tree.map(functools.partial(spoiled, share), scene)).image for share in np.geomspace(0.003, 1, 150)
    ]
    jax.clear_caches()
    assert np.mean([not np.allclose(image, sound.image, atol=1e-3) for image in images]) > 0.3


def test_threads_give_the_pixels_of_one_thread_and_share_one_machine_code(scenes, monkeypatch):
    def batch(count):
        moved = [scenes["sprites"]._replace(position=scenes["sprites"].position + 0.003 * n) for n in range(count)]
        return jax.vmap(functools.partial(r.render, image_size=128))(
            jax.tree.map(lambda *rows: jnp.stack(rows), *moved)
        )

    monkeypatch.setattr(ffi, "cores", lambda: 1)
    alone, loaded = batch(40), len(ffi._loaded)
    monkeypatch.setattr(ffi, "cores", lambda: 7)
    for _ in range(20):
        np.testing.assert_array_equal(batch(39).image, alone.image[:39])
    assert len(ffi._loaded) == loaded


def test_a_new_process_draws_from_the_compile_cache_and_mends_a_damaged_file(tmp_path):
    script = """
        import svibjax
        from svibjax.kernels import ffi
        compile, compiled = ffi.optimised, []
        ffi.optimised = lambda *given: compiled.append(1) or compile(*given)
        print(int(svibjax.make("svib/dsprites/S-A", image_size=32).batch(range(4)).source.sum()), bool(compiled))
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    total, compiled = run_python(script, **cache).split()
    assert int(total) > 0 and compiled == "True"
    assert run_python(script, **cache).split() == [total, "False"]
    for path in tmp_path.glob("svibjax/*.o"):
        path.write_bytes(path.read_bytes()[:-100])
    assert run_python(script, **cache).split() == [total, "True"]


def test_an_exported_program_holds_no_machine_code_and_gives_the_same_pixels(scenes):
    exported = jax.export.export(jax.jit(lambda scene: r.render(scene, SIZE).image))(scenes["sprites"])
    assert "custom_call" not in exported.mlir_module()
    np.testing.assert_allclose(exported.call(scenes["sprites"]), draw(scenes["sprites"]).image, atol=1e-5)
