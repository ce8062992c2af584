"""Writes small files as microscopes' programs do. Pixels are 0.25 um high and 0.125 um wide."""

import struct
from pathlib import Path

import h5py
import numpy as np
import tifffile

BYTE, SHORT, LONG, RATIONAL = 1, 3, 4, 5


def write_pages(path, planes, **options):
    tifffile.imwrite(path, planes, photometric="minisblack", metadata=None, **options)


class RawTiff:
    """For entries that tifffile will not write, as they point to more than they admit."""

    def __init__(self, path):
        self.file = Path(path).open("wb")  # noqa: SIM115
        self.file.write(b"II*\0\0\0\0\0")
        self.link = 4

    def add(self, data):
        offset = self.file.seek(0, 2)
        self.file.write(data + bytes(len(data) % 2))
        return offset

    def longs(self, values):
        """An entry's type, count and field."""
        packed = struct.pack(f"<{len(values)}I", *(value % 2**32 for value in values))
        return LONG, len(values), values[0] % 2**32 if len(values) == 1 else self.add(packed)

    def add_page(self, shape, offsets, more):
        """Of uint16, with a strip for each sample."""
        (rows, columns), samples = shape, len(offsets)
        # As in an LSM, even two sizes lie outside their entry.
        bits = 16 if samples == 1 else self.add(struct.pack(f"<{samples}H", *[16] * samples))
        entries = {256: (LONG, 1, columns), 257: (LONG, 1, rows), 258: (SHORT, samples, bits)}
        entries |= {259: (SHORT, 1, 1), 262: (SHORT, 1, 1), 273: self.longs(offsets)}
        entries |= {277: (SHORT, 1, samples), 279: self.longs([2 * rows * columns] * samples)}
        entries |= {284: (SHORT, 1, 2 if samples > 1 else 1)} | more
        packed = [struct.pack("<HHII", tag, *entries[tag]) for tag in sorted(entries)]
        offset = self.add(struct.pack("<H", len(packed)) + b"".join(packed) + bytes(4))
        self.file.seek(self.link)
        self.file.write(struct.pack("<I", offset))
        self.link = offset + 2 + 12 * len(packed)


def write_lsm(path, data, gap=0, claimed=None):
    """PTCZYX, with planes 0.5 um and time points 2.5 s apart, and `gap` bytes before each page."""
    positions, times, channels, planes, rows, columns = claimed or data.shape
    record = bytearray(512)
    struct.pack_into("<I6i", record, 0, 0x400494C, 512, columns, rows, planes, channels, times)
    struct.pack_into("<3d24xH", record, 40, 0.125e-6, 0.25e-6, 0.5e-6, 6)
    struct.pack_into("<d", record, 112, 2.5)
    struct.pack_into("<i", record, 264, positions)
    tiff = RawTiff(path)
    info, thumbnail = {34412: (BYTE, 512, tiff.add(record))}, tiff.add(bytes(8))
    pages = data.swapaxes(2, 3).reshape(-1, data.shape[2], *data.shape[4:])
    first = 2000 + 400 * len(pages) + gap  # after the directories
    starts = [first + i * (gap + pages[0].nbytes) for i in range(len(pages))]
    for page, at in zip(pages, starts, strict=True):
        offsets = [at + c * page[0].nbytes for c in range(len(page))]
        tiff.add_page(page.shape[1:], offsets, {254: (LONG, 1, 0)} | info)
        tiff.add_page((2, 2), [thumbnail], {254: (LONG, 1, 1)})
        info = {}
    for page, at in zip(pages, starts, strict=True):
        tiff.file.seek(at)
        tiff.file.write(page.astype("<u2").tobytes())
    tiff.file.close()


def write_stk(path, planes, steps_um, wavelengths=None):
    def fractions(values, padding=b""):
        pairs = (struct.pack("<2i", round(1000 * value), 1000) for value in values)
        return b"".join(pair + padding for pair in pairs)

    tiff = RawTiff(path)
    x, y, unit = map(tiff.add, (fractions([0.125]), fractions([0.25]), b"\3\0\0\0um\0"))
    settings = struct.pack("<10I", 0, 1, 3, 1, 4, x, 5, y, 6, unit)
    dates = struct.pack("<4I", 2451545, 0, 2451545, 0)
    more = {
        33628: (LONG, 5, tiff.add(settings)),
        33629: (RATIONAL, len(planes), tiff.add(fractions(steps_um, dates))),
        33630: (RATIONAL, len(planes), tiff.add(fractions(wavelengths or [488] * len(planes)))),
    }
    tiff.add_page(planes.shape[1:], [tiff.add(planes.astype("<u2").tobytes())], more)
    tiff.file.close()


def write_metaseries(path, planes, z_um, lights=None):
    with tifffile.TiffWriter(path) as file:
        for plane, z, light in zip(planes, z_um, lights or ["GFP"] * len(planes), strict=True):
            properties = {"state": "on", "x": 125, "y": 250, "units": "nm"}
            properties = {f"spatial-calibration-{key}": value for key, value in properties.items()}
            properties |= {"z-position": z, "_IllumSetting_": light}
            lines = (f'<prop id="{k}" type="string" value="{v}"/>' for k, v in properties.items())
            text = f"<MetaData><PlaneInfo>{''.join(lines)}</PlaneInfo></MetaData>"
            file.write(plane, description=text, software="MetaSeries", metadata=None)


def write_scanimage(path, planes, settings, first_frame=1):
    software = "".join(f"SI.{key} = {value}\n" for key, value in settings.items())
    write_pages(path, planes, software=software, description=f"frameNumbers = {first_frame}\n")


def write_fluoview(path, planes, axes):
    """Each axis after x and y has its name, length, step and unit, the fastest first."""
    header = bytearray(1444)
    axes = [("X", planes.shape[2], 0.125, "\xb5m"), ("Y", planes.shape[1], 0.25, "\xb5m"), *axes]
    for i, (name, length, step, unit) in enumerate(axes):
        record = name.encode(), length, 0, step, unit.encode("latin-1")
        struct.pack_into("<16si2d64s", header, 284 + 100 * i, *record)
    tags = [(34361, "B", len(header), bytes(header), True), (34362, "d", 8, [0] * 8, True)]
    write_pages(path, planes, extratags=tags)


def write_sis(path, planes, lengths):
    lines = "".join(f"{name}={length}\r\n" for name, length in lengths.items())
    text = f"[General]\r\nZ=9\r\n[Dimension]\r\n{lines}"
    text += "[Z]\r\nZPos0=0\r\n[Time]\r\nTimePos0=0\r\n[Band]\r\n[Other]\r\nTime=7\r\n"
    write_pages(path, planes, extratags=[(33471, "s", 0, text, True)])


IMARIS_DATA = "/DataSet/ResolutionLevel 1/TimePoint 0/Channel 1/Data"


def write_imaris(path, volume, padded, **options):
    """A reduced level, of planes 0.5 um apart."""

    def set_texts(group, texts):
        character = h5py.h5t.C_S1.copy()  # of one byte, and so without room for its zero
        for key, value in texts.items():
            letters = np.frombuffer(str(value).encode(), "S1")
            space = h5py.h5s.create_simple(letters.shape)
            h5py.h5a.create(group.id, key.encode(), character, space).write(letters, character)

    with h5py.File(path, "w") as file:
        data = file.create_dataset(IMARIS_DATA, data=np.zeros(padded, volume.dtype), **options)
        data[tuple(map(slice, volume.shape))] = volume
        texts = {"Unit": "nm"}
        for a, (length, side) in enumerate(zip(volume.shape, (500, 250, 125), strict=True)):
            set_texts(data.parent, {f"ImageSize{'ZYX'[a]}": length})
            texts |= {f"ExtMin{2 - a}": -70.5, f"ExtMax{2 - a}": length * side - 70.5}
            texts["ZYX"[a]] = 2 * length
        set_texts(file.create_group("DataSetInfo/Image"), texts)
