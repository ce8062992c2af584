"""OME-Zarr stores, as zarr-python writes and reads them."""

import zarr

STEPS = {"t": 2500, "c": 1, "z": 300, "y": 125, "x": 130}
KINDS = {"t": {"type": "time", "unit": "millisecond"}, "c": {"type": "channel"}}


def save_group(path, axes, version, levels=("0",)):
    """Voxels of 0.3 x 0.125 x 0.13 um and frames 2.5 s apart, in two scales that multiply."""

    def scale(factors):
        return {"coordinateTransformations": [{"type": "scale", "scale": factors}]}

    space = {"type": "space", "unit": "nanometer"}
    image = {
        "axes": [{"name": a, **KINDS.get(a, space)} for a in axes],
        "datasets": [
            {"path": name, **scale([STEPS[a] / 5 * (2**i if a in "yx" else 1) for a in axes])}
            for i, name in enumerate(levels)
        ],
        **scale([5] * len(axes)),
    }
    attributes = {"multiscales": [image | {"version": "0.4"}]}
    if version == 3:
        attributes = {"ome": {"version": "0.5", "multiscales": [image]}}
    return zarr.create_group(path, zarr_format=version, attributes=attributes, overwrite=True)


def save_zarr(path, data, axes, version=3, **options):
    group = save_group(path, axes, version)
    group.create_array("0", shape=data.shape, dtype=data.dtype, **options)[...] = data


def read_levels(path):
    """The description of the image, and its arrays."""
    group = zarr.open_group(path, mode="r")
    image = group.attrs.get("ome", group.attrs)["multiscales"][0]
    return image, [group[dataset["path"]] for dataset in image["datasets"]]
