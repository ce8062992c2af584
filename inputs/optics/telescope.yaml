# A 2.4 m telescope with a little defocus, astigmatism and coma, in a red filter.
wavelength: {start: 600 nm, stop: 700 nm, count: 5}
planes:
  - {optic: CircularAperture, radius: 1.2 m}
  - {optic: SecondaryObscuration, secondary_radius: 0.4 m, n_supports: 4, support_width: 3 cm}
  - optic: ZernikeWFE
    radius: 1.2 m
    coefficients: [0 nm, 0 nm, 0 nm, 25 nm, 0 nm, 20 nm, 30 nm]
  - {optic: Detector, pixelscale: 40 mas, fov_arcsec: 3 arcsec, oversample: 4}
