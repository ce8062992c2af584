# A laser beam 2 mm short of its focus, behind a lens that is a little off the axis.
propagation: fresnel
wavelength: 633 nm
planes:
  - {optic: CircularAperture, radius: 5 mm}
  - {optic: QuadraticLens, f_lens: 200 mm, distance: 100 mm, shift_x: 20 um}
  - {optic: Detector, pixelscale: 2 um, fov_pixels: 128, distance: 198 mm}
