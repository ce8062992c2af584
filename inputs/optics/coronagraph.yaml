# A vortex coronagraph's throughput, as a source moves off the axis.
npix: 256
wavelength: 1.6 um
planes:
  - {optic: CircularAperture, radius: 3 m}
  - {optic: VortexMask, charge: 4}
  - {optic: CircularAperture, name: lyot, radius: 2.7 m}
  - {optic: Detector, pixelscale: 20 mas, fov_pixels: 64, oversample: 4}
sweep:
  - source_offset_r: {start: 50 mas, stop: 400 mas, count: 8}
