"""seeds.py FOLDER: makes FOLDER/TARGET, with its line for targets.c, its seeds and other files."""

import gzip
import json
import os
import re
import shutil
import sys
import zlib
from pathlib import Path

import fabio
import h5py
import hdf5plugin
import numpy as np
import tifffile
from astropy.io import fits

sys.path[:0] = [
    str(Path(__file__).parents[1] / folder)
    for folder in (".", "common", "integrate", "relax", "vis")
]
import vendors
from conftest import LAYOUT, ROOT
from imaging import save_hyperstack
from integrating import PONI, SHAPE, counts, write_corners, write_goniometer, write_poni
from relaxing import write_pa, write_surfaces
from test_earth_orientation import finals
from test_integrate_files import edf
from test_integrate_sums import write_spline
from test_relax_inputs import GRID, TEXTS
from test_vis_field_inputs import SPELLINGS, write_lobes
from tracking import write_image, write_screen

FRAME = counts(1, (6, 8), np.int32)[0] * [1, 1, 9, 3000, 1, 1, 1, 1]
FRAME = FRAME.astype(np.int32)
CUBE = np.resize(FRAME, (5, 3, 4)).astype("f4")
CATALOG = "SOURCE_ID RA_ICRS Dec_ICRS Flux [mJy] Frequency Spectral_Index\na 1 -30 2 1e8 -0.7\n"
SELECT = """select: {bls: '[(1, 4), (9, 1)]', ant_str: 'auto,1_4,(1,4)_9x,-16', freq_chans: [0, 2],
  redundant_threshold: 0.1, antenna_names: [A1, A4, A9], blt_inds: [0, 1], no_autos: false}
ordering: &o {conjugation_convention: u>0, blt_order: [baseline, time]}
polarization_array: [-5, yy]
filing: {<<: *o}
"""
BEAMS = """telescope_name: T\ntelescope_location: [1, 2, 3]\nspline_interp_opts: {kx: 1, ky: 1}
beam_paths:
  0: {type: gaussian, sigma: 0.1, sigma_type: power, x_orientation: north}
  1: !AnalyticBeam {class: hera_sim.beams.PolyBeam, beam_coeffs: [1, 2], ref_freq: 1e8}
"""
COLUMNS = ["GLEAM", "RAJ2000", "DEJ2000", "Fintwide", "Fintfit200", "alpha"]
COLUMNS += ["Fint076", "Fint130", "Fint174", "Fint227"]
GLEAM = "<VOTABLE><TABLE>" + "".join(f'<FIELD name="{name}"/>' for name in COLUMNS)
GLEAM += (
    "<DATA><TABLEDATA><TR>" + "<TD>1.5</TD>" * 10 + "</TR></TABLEDATA></DATA></TABLE></VOTABLE>"
)
SYSTEM = """npix: 32\nwavelength: [1 um, 2 um]\nweight: [1, 2]\nplanes:
- {optic: CompoundAnalyticOptic, opticslist: [{optic: MultiHexagonAperture, segmentlist: [1, 2]},
   {optic: AsymmetricSecondaryObscuration, support_angle: [0 deg, 9 deg]}]}
- {optic: HexSegmentedDeformableMirror, name: m, rings: 1, actuators: {1: [1 nm, 0 rad, 0 rad]}}
- {optic: Rotation, angle: 3 deg}
- {optic: CircularOcculter, radius: 0.1 arcsec, method: semianalytic, occulter_box: 0.1 arcsec}
- {optic: InverseTransmission, opticslist: [{optic: SquareAperture}]}
- {optic: Detector, pixelscale: 9 mas, fov_pixels: [4, 6]}
sweep: [{m.gap: [1 cm, 2 cm], source_offset_r: {start: 0 mas, stop: 1 mas, count: 2}}]
"""
CHAIN = """ops: [{median: {radius: 1x2x1, shape: sphere}}, {affine: {matrix: [0, 1, 0, -1, 0, 9]}},
  {crop: {start: 1, size: 0}}, {deskew: {shift: 1.5}}, {bin: {factor: 2}}, sobel,
  {deconvolve: {psf: gaussian, sigma: 0.5}}, {transpose: {axes: xzy}}, {convert: {type: uint8}}]
"""


def examples(pattern):
    texts = (path.read_text() for path in sorted(ROOT.glob(f"inputs/{pattern}")))
    return [re.sub("npix: 256", "npix: 32", text) for text in texts]


def written(name, *writers):
    return [(writer(name), Path(name).read_bytes())[1] for writer in writers]


def tiffs():
    stack = np.resize(FRAME, (2, 2, 2, 6, 8)).astype("u2")
    grey = {"photometric": "minisblack"}
    return written(
        "seed.tif",
        lambda name: save_hyperstack(name, stack),
        lambda name: tifffile.imwrite(name, stack, ome=True, metadata={"PhysicalSizeX": 2}, **grey),
        lambda name: tifffile.imwrite(name, stack[0, 0], compression="zlib", tile=(16, 16), **grey),
        lambda name: tifffile.imwrite(name, FRAME, bigtiff=True, byteorder=">", rowsperstrip=2),
    )


def vendor_tiffs():
    stack = np.resize(FRAME, (2, 2, 2, 3, 4)).astype("u2")
    planes = stack.reshape(-1, 3, 4)
    fast = {"hFastZ.enable": "true", "hStackManager.numSlices": 3, "hChannels.channelSave": "[1;2]"}
    axes = [("Z", 4, 0.5, "um"), ("XY", 2, 0, "")]
    return written(
        "seed.tif",
        lambda name: vendors.write_lsm(name, stack[None]),
        lambda name: vendors.write_lsm(name, stack[:, None, :1]),
        lambda name: vendors.write_scanimage(name, planes, fast),
        lambda name: vendors.write_stk(name, planes, [0.5] * 8),
        lambda name: vendors.write_metaseries(name, planes[:2], [1, 2]),
        lambda name: vendors.write_fluoview(name, planes, axes),
        lambda name: vendors.write_sis(name, planes, {"Band": 2, "Z": 4}),
    )


def chunks():
    values = np.resize(FRAME, 300)
    yield bytes([14, 43, 1]) + zlib.compress(values.tobytes())
    yield bytes([2, 2, 0, 1, 0x80, 0, 0x80, 1, 2, 3, 4, 5])
    packings = {6: hdf5plugin.Bitshuffle(64, "lz4"), 10: hdf5plugin.LZ4(512)}
    packings |= {22: hdf5plugin.Bitshuffle(64, "zstd"), 26: hdf5plugin.Blosc()}
    for kind, packing in packings.items():
        with h5py.File("seed.h5", "w") as file:
            dataset = file.create_dataset("a", data=values, chunks=values.shape, **packing)
            yield bytes([kind, 43, 1]) + dataset.id.read_direct_chunk((0,))[1]


def workers():
    poni = {key.lower().replace("distance", "dist"): value for key, value in PONI.items()}
    poni |= {"detector": "Detector", "detector_config": {"pixel1": 1e-3, "pixel2": 1e-3}}
    new = {"version": 5, "poni": poni, "method": ["full", "csr"], "dark_current": ["in.npy"]}
    new |= {"polarization_description": [0.9, 0], "radial_range": [3, 30], "nbpt_azim": 3}
    old = {"version": 3, **poni, "do_poisson": True, "mask_file": "fabio:in.npy", "do_mask": False}
    unit = {"name": "qip_A^-1", "incident_angle": 0.1, "sample_orientation": 6}
    fiber = {"version": 5, "poni": poni, "integrator_class": "FiberIntegrator", "unit_ip": unit}
    fiber |= {"npt_ip": 4, "npt_oop": 3, "oop_range": [-9, 9]}
    return [json.dumps(keys | {"nbpt_rad": 9, "unit": "2th_deg"}) for keys in (new, old, fiber)]


def fits_images():
    """Without the padding of their last block, so that they are short enough to be mutated."""
    blank = fits.PrimaryHDU(FRAME.astype("i2"))
    blank.header.update(BSCALE=0.5, BLANK=1)
    units = [fits.PrimaryHDU(np.stack([FRAME] * 2)), fits.PrimaryHDU(FRAME.astype("u2")), blank]
    writers = (lambda name, unit=unit: unit.writeto(name, overwrite=True) for unit in units)
    return [image[:4000] for image in written("seed.fits", *writers)]


def zarr_stores():
    from stores import save_zarr

    for version, options, names in (
        (2, {}, [".zattrs", "0/.zarray", "0/0.0"]),
        (3, {"shards": (8, 8)}, ["zarr.json", "0/zarr.json", "0/c/0/0"]),
    ):
        save_zarr("seed.zarr", counts(1, (7, 8))[0], "yx", version, chunks=(4, 4), **options)
        yield b"\0".join(Path("seed.zarr", name).read_bytes() for name in names)
    shutil.rmtree("seed.zarr")


def field_targets():
    """Each replaces one file of the example of a tracked field."""
    vis = "vis field/obsparam.yaml"
    yield "skymodel", f"field/sky.skymodel {vis}", [text for text, _ in SPELLINGS[:2]]
    yield "osm", f"field/sky.skymodel {vis}", [text for text, _ in SPELLINGS[2:]]
    yield "lobes", f"field/sky.skymodel {vis}", written("sky.txt", lambda _: write_lobes())
    cube = {"CTYPE3": "FREQ", "CRVAL3": 1.4e8, "CDELT3": 5e6, "BUNIT": "K"}
    images = (lambda name: write_image(FRAME, name), lambda name: write_image(CUBE, name, **cube))
    yield "sky_image", f"field/sky.skymodel {vis}", written("seed.fits", *images)
    for name in ("position", "layout", "station_type_map", "station1/apodisation"):
        path = f"field/array.tm/{name}.txt"
        yield f"folder_{Path(name).name}", f"{path} {vis}", [Path(path).read_text()]
    screens = written("tec.fits", lambda _: write_screen(CUBE))
    yield "screen", "tec.fits vis field/screened.yaml", screens
    yield "lzf", "in lzf", [bytes([2, 1, 2, 3, 0xE0, 9, 2, 0x20, 0])]


def targets():
    yield from field_targets()
    vis, integrate = "vis obsparam.yaml", "integrate in.npy --bins 9"
    yield "catalog", f"catalog.txt {vis}", [CATALOG, CATALOG.replace(" ", ";").replace(".", ",")]
    yield "layout", f"layout.csv {vis}", [LAYOUT, LAYOUT.replace(" ", '","')]
    yield "gleam", "sky.vot vis gleam.yaml", [GLEAM]
    yield "obsparam", f"obsparam.yaml {vis}", [examples("vis/obs*")[0] + s for s in ("", SELECT)]
    yield "telescope", f"telescope.yaml {vis}", [*examples("vis/telescope.yaml"), BEAMS]
    yield "eop", f"eop.all {vis} --eop eop.all", [finals(60000, 2, 2), "59999 0 0 0\n60001 0 0 1"]
    yield "system", "in.yaml optics in.yaml", [*examples("optics/*"), SYSTEM]
    yield "scene", "in.yaml relax in.yaml", examples("relax/*.yaml")
    yield "grid", "in.txt relax in.txt", TEXTS.values()
    arrays = (lambda name, h=h: write_pa(name, GRID, spacing=h) for h in ((), (1, 2, 3)))
    yield "simion", "in.pa# relax in.pa#", written("seed.pa", *arrays)
    pairs = [[(18, 0.25), (23, 0.5)], [(11, 0.75)]]
    surfaces = written("seed.pa-surf", lambda name: write_surfaces(name, pairs))
    yield "surfaces", "cut.pa-surf relax cut.pa", surfaces
    ponis = written("seed.poni", lambda name: write_poni(path=name))
    sensor = {"pixel1": 1e-3, "pixel2": 1e-3, "sensor": {"material": "Si", "thickness": 1e-3}}
    ponis += written("seed.poni", lambda name: write_poni("Detector", sensor, name, Parallax=True))
    yield "poni", f"cal.poni {integrate} --poni cal.poni", [*ponis, *examples("integrate/*.poni")]
    yield "spline", f"a.spline {integrate} --poni bent.poni", written("a.spline", write_spline)
    arm = f"arm.json {integrate} --goniometer arm.json --position 1 --position 2"
    yield "goniometer", arm, written("arm.json", write_goniometer)
    listed = (
        "- {frames: [in.npy], poni: grid.poni}\n- {frames: in.npy, poni: grid.poni, dark: in.npy}"
    )
    yield "detectors", "in.yaml integrate --detectors in.yaml --bins 9", [listed]
    yield "worker", "in.json integrate in.npy --config in.json", workers()
    yield "chain", "in.yaml image in.tif --pipeline in.yaml", [*examples("image/*.yaml"), CHAIN]
    frames = [edf(FRAME, Dummy=-1, DDummy=0.5) + edf(FRAME.astype(">f4"), "\r\n")]
    frames += written("seed.cbf", fabio.cbfimage.CbfImage(FRAME).write)
    frames += written("seed.msk", fabio.fit2dmaskimage.Fit2dMaskImage(FRAME > 40).write)
    frames += written("seed.npy", *(lambda name, a=a: np.save(name, a) for a in (FRAME, FRAME.T)))
    yield "frames", "in frames", frames
    yield "chunk", "in chunk", list(chunks())
    yield "stack", "in.tif stack", tiffs()
    yield "vendors", "in.tif stack", vendor_tiffs()
    yield "array", "in stack", [*frames, gzip.compress(frames[-1])]
    yield "fits", "in stack", fits_images()
    yield "zarr", "in zarr", list(zarr_stores())
    yield "axistags", "in.json axistags", ['{"axes": [{"key": "y", "step": NaN}, {"key": "x"}]}']


def main(folder):
    shutil.copytree(ROOT / "inputs/vis", folder / "common", dirs_exist_ok=True)
    os.chdir(folder / "common")
    Path("layout.csv").write_text(LAYOUT)
    Path("catalog.txt").write_text(CATALOG)
    Path("gleam.yaml").write_text(examples("vis/obs*")[0].replace("catalog.txt", "sky.vot"))
    screen = "ionosphere: {tec_screen: tec.fits, height_km: 300}\n"
    Path("field/screened.yaml").write_text(Path("field/obsparam.yaml").read_text() + screen)
    np.save("in", counts(1, SHAPE))
    write_pa("cut.pa", GRID + 40000 * (GRID != 0))
    write_corners()
    write_poni("NexusDetector", {"filename": "grid.h5"}, "grid.poni")
    write_poni("FReLoN", {"splineFile": "a.spline"}, "bent.poni")
    save_hyperstack("in.tif", counts(6, (8, 9))[None, None])
    for name, line, seeds in targets():
        shutil.copytree(".", folder / name, dirs_exist_ok=True)
        (folder / name / "line").write_text(line)
        (folder / name / "corpus").mkdir(exist_ok=True)
        for i, seed in enumerate(seeds):
            data = seed.encode() if isinstance(seed, str) else seed
            (folder / name / f"corpus/seed{i}").write_bytes(data)


main(Path(sys.argv[1]).resolve())
