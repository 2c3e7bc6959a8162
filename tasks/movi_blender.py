"""Time Blender's Cycles on one frame of MOVi-A, with Kubric's settings. movi_speed.py runs this inside Blender."""

import json
import sys
import time

import bpy
from mathutils import Matrix, Vector


def aim_at_origin() -> None:
    """Turn the camera or light that was added last to face the origin."""
    item = bpy.context.object
    item.rotation_euler = (-Vector(item.location)).to_track_quat("-Z", "Y").to_euler()


def coat(color: list[float], metallic: float, roughness: float, specular: float) -> None:
    """Give a new material to the object that was added last."""
    material = bpy.data.materials.new("coat")
    material.use_nodes = True
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value, inputs["Metallic"].default_value = (*color, 1), metallic
    inputs["Roughness"].default_value = roughness
    (inputs.get("Specular") or inputs["Specular IOR Level"]).default_value = specular  # Blender 4 renamed it
    bpy.context.object.data.materials.append(material)


frame = json.loads(sys.argv[-1])
bpy.ops.wm.read_factory_settings(use_empty=True)
scene = bpy.context.scene
scene.render.engine, scene.view_settings.view_transform = "CYCLES", "Filmic"
scene.render.resolution_x = scene.render.resolution_y = 128
scene.cycles.samples, scene.cycles.use_adaptive_sampling, scene.cycles.use_denoising = 64, False, False
scene.world = bpy.data.worlds.new("ambient")
scene.world.color = (0.05, 0.05, 0.05)

bpy.ops.object.camera_add(location=frame["camera"])
aim_at_origin()
scene.camera = bpy.context.object
scene.camera.data.lens, scene.camera.data.sensor_width = 35, 32
for place, power, side in zip(frame["lights"], (100, 50, 30), (0.5, 1, 0.5), strict=False):
    bpy.ops.object.light_add(type="AREA", location=place)
    aim_at_origin()
    bpy.context.object.data.energy, bpy.context.object.data.size = power, side
bpy.ops.object.light_add(type="SUN", location=frame["lights"][3])
aim_at_origin()
bpy.context.object.data.energy = 0.45

bpy.ops.mesh.primitive_plane_add(size=400)
coat([0.5, 0.5, 0.5], 0, 1, 0)
meshes = bpy.ops.mesh.primitive_cube_add, bpy.ops.mesh.primitive_cylinder_add, bpy.ops.mesh.primitive_uv_sphere_add
for slot, shape in enumerate(frame["variants"]):
    meshes[shape]()  # each is 2 wide
    turn, scale = Matrix(frame["rotations"][slot]), [frame["sizes"][slot] / 2] * 3
    bpy.context.object.matrix_world = Matrix.LocRotScale(frame["positions"][slot], turn, scale)
    is_rubber = frame["factors"][slot][-1]
    coat(frame["colors"][slot], *((0, 0.7, 0.33) if is_rubber else (1, 0.2, 0.5)))

started = time.process_time()
bpy.ops.render.render()
print("seconds", time.process_time() - started)
