"""Small jobs of every command, in which each number in turn is replaced by an extreme one."""

import re
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
from astropy.io import fits
from conftest import command

# A job is its command line, and its files. A number to vary stands in angle brackets. An array is
# given as "FACTOR PEAK": it is an uneven one from 0.5 to 1 times the factor, but for one value.
# A stack may add its voxels' size.
VIS_FILES = {
    "in.yaml": """
freq: {start_freq: <1e8>, channel_width: <1e6>, Nfreqs: <2>}
time: {start_time: <2460000.0>, integration_time: <10>, Ntimes: <2>}
sources: {catalog: sky.txt, min_flux: <0.1>}
select: {redundant_threshold: <0.1>}
telescope: {array_layout: layout.csv, telescope_config_name: telescope.yaml}""",
    "telescope.yaml": """
telescope_name: Test
telescope_location: (<-30.7>, <21.4>, <1051>)
beam_paths:
  0: !AnalyticBeam {class: AiryBeam, diameter: <3>}
  1: !AnalyticBeam {class: GaussianBeam, sigma: <0.5>, spectral_index: <-1>,
                    reference_frequency: <1.2e8>}
  2: !AnalyticBeam {class: hera_sim.beams.PolyBeam, beam_coeffs: [<0.5>, <-0.4>], ref_freq: <1e8>,
                    spectral_index: <-0.6>}""",
    "layout.csv": "Name Number BeamID E N U\nA <1> 0 <5> <1> <0.5>\nB 7 1 -9 4 0\nC 8 2 20 9 0\n",
    "sky.txt": """SOURCE_ID RA_ICRS Dec_ICRS Flux Frequency Spectral_Index
a <350> <-30> <2> <1.5e8> <-0.7>
b 355 -35 1 1.5e8 -0.8
""",
    "eop.txt": "MJD xp yp UT1-UTC\n59990 <0.1> <0.2> <0.05>\n<60010> 0.1 0.2 0.05\n",
}
SCENE = """
grid: {nodes: [<9>, 8], spacing: [<0.5>, <0.4>], origin: [<-1>, 0], coordinates: %s}
edges: {x: neumann, y: dirichlet}
materials: [{coefficient: <3>, source: <1e-11>, sphere: {center: [<1>, 1], radius: <1>}}]
electrodes:
  - {name: a, potential: <5>, box: {from: [<-1>, 0], to: [-0.5, <1>]}}
  - {name: b, potential: <-2>, point: [2.5, 2]}"""
PONI = """poni_version: 2.1
Detector: Detector
Detector_config: {"pixel1": <1e-4>, "pixel2": <1e-4>}
Distance: <0.01>
Poni1: <3e-4>
Poni2: <5e-4>
Rot1: <0.01>
Rot2: <0.02>
Rot3: <0.03>
Wavelength: <1e-10>
"""
FRAME = {"in.poni": re.sub("[<>]", "", PONI), "in.npy": "<100> <70>"}
INTEGRATE = "integrate in.npy --poni in.poni -o out.h5 "
STACK = {"in.h5": "<100> <70> <0.5>"}
DECONVOLVE = "deconvolve in.h5 -o out.h5 "
DETECTOR = "{optic: Detector, pixelscale: 50 mas, fov_pixels: 4}"
PUPILS = [
    "CircularAperture, radius: <1> m, pad_factor: <1>, shift_x: <0.1> m, rotation: <9> deg",
    "ThinLens, radius: <1> m, nwaves: <0.2>, reference_wavelength: <1> um",
    "SecondaryObscuration, secondary_radius: <0.2> m, n_supports: <3>, support_width: <1> cm",
    "GaussianAperture, w: <1> m",
    "RectangleAperture, width: <1> m, height: <1> m",
    "HexagonAperture, side: <1> m",
    "MultiCircularAperture, segment_radius: <0.3> m, rings: <1>, gap: <1> cm",
    "HexSegmentedDeformableMirror, side: <0.3> m, rings: 1, "
    "actuators: {1: [<9> nm, <0.1> urad, 0 rad]}",
    "ContinuousDeformableMirror, radius: <1> m, actuator_spacing: <0.2> m, surface: map.fits",
    "ZernikeWFE, radius: <1> m, coefficients: [<1> nm, 0 nm, 0 nm, <20> nm]",
    "SineWaveWFE, amplitude: <9> nm, spatialfreq: <1> 1/m, phaseoffset: <0.1>",
    "ScalarTransmission, transmission: <0.5>",
    "FITSOpticalElement, transmission: map.fits, pixelscale: <0.2> m",
    "FITSOpticalElement, opd: map.fits, opdunits: nm, pixelscale: 0.2 m",
    "Rotation, angle: <10> deg",
]
MASKS = [
    "CircularOcculter, radius: <0.1> arcsec, shift_y: <0.01> arcsec",
    "CircularOcculter, radius: 0.1 arcsec, method: semianalytic, occulter_box: <0.2> arcsec, "
    "occulter_oversample: <2>",
    "AnnularFieldStop, radius_inner: <0.1> arcsec, radius_outer: <0.5> arcsec",
    "BandLimitedCoron, sigma: <3> 1/arcsec",
    "IdealFQPM, wavelength: <1> um",
    "CircularPhaseMask, radius: <0.1> arcsec, retardance: <0.5>, wavelength: <1> um",
    "VortexMask, charge: <2>",
]
OPS = [
    "gaussian:sigma=<1>",
    "dog:sigma1=<1>,sigma2=<2>",
    "convolve:kernel=other.h5",
    "laplace",
    "sobel",
    "mean:radius=<1>",
    "median:radius=<1>",
    "tophat:radius=<1>,shape=sphere",
    "add:value=<1>",
    "subtract:image=other.h5",
    "multiply:value=<2>",
    "divide:value=<2>",
    "divide:image=other.h5",
    "clip:min=<60>,max=<90>",
    "convert:type=float32",
    "project:method=sum",
    "project:method=mean",
    "bin:factor=<2>",
    "crop:start=<1>,size=<2>",
    "deskew:shift=<0.5>",
    "affine:matrix=<1>,<0.1>,<0.5>,0,1,0",
    "threshold:value=<80>",
    "threshold:method=otsu",
    "threshold:value=80 --op distance",
    "threshold:value=80 --op label:min_size=<1> --op measure:file=out.csv --voxel <1>x<1>x1",
]


def optics(*planes, keys="npix: 16\nwavelength: 1 um\n", options=""):
    text = keys + "planes:\n" + "".join(f"- {plane}\n" for plane in planes)
    files = {"in.yaml": text} | ({"map.fits": "<1> <0.7>"} if "map.fits" in text else {})
    return "optics in.yaml -o out.fits " + options, files


def optics_jobs():
    circle = "{optic: CircularAperture, radius: 1 m}"
    for element in PUPILS:
        yield optics(circle, f"{{optic: {element}}}", DETECTOR)
    for mask in MASKS:
        yield optics(circle, f"{{optic: {mask}}}", circle, DETECTOR)
    yield optics(
        circle,
        "{optic: Detector, pixelscale: <50> mas, fov_pixels: <4>, oversample: <2>}",
        keys="npix: <16>\npupil_diameter: <2> m\nwavelength: [<1> m, 1.1 m]\nweight: [<1>, 2]\n"
        "source_offset_r: <10> mas\nsource_offset_theta: <30> deg\n",
    )
    for normalize in ("first", "last", "exit_pupil", "none"):
        yield optics(
            "{optic: CircularAperture, radius: <1> m}",
            "{optic: ScalarTransmission, transmission: <0.5>}",
            "{optic: IdealFQPM}",
            keys=f"npix: 16\noversample: <2>\nwavelength: <1e-6> m\nnormalize: {normalize}\n",
            options="--intermediates",
        )
    for last in ("Detector, pixelscale: <2> um, fov_pixels: 4", "ScalarTransmission"):
        yield optics(
            "{optic: CircularAperture, radius: <0.005> m}",
            "{optic: QuadraticLens, f_lens: <0.2> m, distance: <0.1> m}",
            f"{{optic: {last}, distance: <0.2> m}}",
            keys="propagation: fresnel\nnpix: 16\nbeam_ratio: <0.5>\nwavelength: <6e-7> m\n",
        )
    for mask in ("CircularOcculter, radius: <9> arcsec", "CircularAperture, radius: <1e-5> m"):
        yield optics(
            "{optic: CircularAperture, radius: <0.005> m}",
            "{optic: QuadraticLens, f_lens: <0.2> m}",
            f"{{optic: {mask}, distance: <0.2> m}}",
            "{optic: Detector, pixelscale: <20> um, fov_pixels: 4, distance: <0.01> m}",
            keys="propagation: fresnel\nnpix: 16\nwavelength: <6e-7> m\n",
        )


JOBS = {
    "vis": [
        (f"vis in.yaml -o out.uvh5 --eop eop.txt --method {options}", VIS_FILES)
        for options in ("matrix --sefd <9> --sefd-index <1> --seed <1>", "nufft --tolerance <1e-4>")
    ],
    "relax": [
        ("relax in.yaml -o out.h5 --field --capacitance", {"in.yaml": SCENE % "cartesian"}),
        ("relax in.yaml -o out.h5 --physics heat --basis", {"in.yaml": SCENE % "cylindrical"}),
        ("relax in.yaml -o out.h5 --method sor --iterations 9", {"in.yaml": SCENE % "cartesian"}),
        (
            "relax in.txt -o out.h5 --field --spacing <1> --tolerance <1e-6> --max-iterations <99>",
            {"in.txt": "<1> <2> 3 4\n0 0 0 0\n0 0 0 0\n-1 0 0 0\n"},
        ),
    ],
    "integrate": [
        *(
            (INTEGRATE + f"--bins 5 --unit {options}", FRAME | {"in.poni": PONI})
            for options in ("q_nm^-1", "d*2_A^-2 --split full", "r_mm --split no", "d_A")
        ),
        *(
            (INTEGRATE + options, FRAME | {"other.npy": "<1> <0.7>"})
            for options in (
                "--bins <5> --azimuth-bins <3> --radial-range=<1>,<9> --azimuth-range=<-90>,<90>",
                "--bins 5 --flat other.npy --normalization <1> --errors poisson --sums",
                "--bins 5 --dark other.npy --polarization <0.5> --errors azimuthal",
                "--bins 50 --variance other.npy --empty <0> --dummy <5> --saturation <1e9>",
                "--bins 5 --flat other.npy --errors azimuthal --sigma-clip <3>",
                "--bins 5 --flat other.npy --median --normalization <1>",
            )
        ),
    ],
    "optics": list(optics_jobs()),
    "deconvolve": [
        (DECONVOLVE + options, STACK | ({"psf.h5": "<1> <2>"} if "psf.h5" in options else {}))
        for options in (
            "--psf psf.h5 --psf-background <0> --background <1> --tv <0.001> --voxel <1>x1x<1>",
            "--psf gaussian --sigma <1> --edge periodic --tv 0.001",
            "--psf gaussian --sigma 1 --method rl --tile <3> --halo <1>",
            "--psf widefield --NA <1.2> --ni <1.4> --lambda <500> --size <5> --nslice <3> "
            "--voxel <0.2>x0.1x<0.1>",
        )
    ],
    "image": [
        (
            f"image in.h5 -o out.h5 --op {op}",
            STACK | {"other.h5": "<1> <0.7>"} if "other" in op else STACK,
        )
        for op in OPS
    ],
}


def write_array(path, text):
    factor, peak, *voxel_um = map(float, text.split())
    shape = (4, 6, 7) if path.suffix == ".h5" else (12, 12)
    values = factor * np.random.default_rng(1).uniform(0.5, 1, shape)
    values[(2,) * len(shape)] = peak
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["data"] = values
            if voxel_um:
                file["data"].attrs["element_size_um"] = voxel_um * 3
    elif path.suffix == ".npy":
        np.save(path, values)
    else:
        fits.writeto(path, values, fits.Header({"BUNIT": "nm"}))


def variants(job):
    """Yields a function for each number, which gives the job with a value in its place."""
    texts = {"": job[0]} | job[1]
    for name, text in texts.items():
        for found in re.finditer("<[^>]*>", text):
            before, after = text[: found.start()], text[found.end() :]
            yield lambda value, n=name, b=before, a=after: texts | {n: b + value + a}


def arrays_in(path):
    if path.suffix == ".csv":
        rows = path.read_text().splitlines()[1:]
        yield "rows", np.array([row.split(",") for row in rows], float)
    elif path.suffix == ".fits":
        with fits.open(path, memmap=False) as hdus:
            for hdu in hdus:
                yield hdu.name, hdu.data
                yield from hdu.header.items()
    else:
        with h5py.File(path) as file:
            names = ["/"]
            file.visit(names.append)
            for name in names:
                yield from file[name].attrs.items()
                if isinstance(file[name], h5py.Dataset):
                    yield name, file[name][()]


def run_checked(texts, *options, seconds=60):
    """Asserts that the run has finite results, or fails with a message and leaves no output."""
    folder = Path("run")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    plain = {name: re.sub("[<>]", "", text) for name, text in texts.items()}
    line = plain.pop("")
    for name, text in plain.items():
        path = folder / name
        if path.suffix in (".h5", ".npy", ".fits"):
            write_array(path, text)
        else:
            path.write_text(text)
    arguments = command(*line.split(), "--quiet", "--threads", 1, *options)
    run = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=seconds)
    outputs = [path for path in folder.glob("out.*") if ".partial" not in path.name]
    if run.returncode:
        assert run.returncode in (1, 2) and "airy: error: " in run.stderr, (run, plain)
        assert not outputs, (run, plain)
    untested = ("residual", "error_estimate") if "--iterations" in line else ()
    for path in outputs:
        for name, values in arrays_in(path):
            if np.asarray(values).dtype.kind in "fc" and name not in untested:
                assert np.isfinite(values).all(), (name, run, plain)
    return run
