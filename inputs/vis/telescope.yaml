telescope_name: Example
telescope_location: (-30.7215, 21.4283, 1051.7) # latitude and longitude in degrees, height in metres
beam_paths:
  0: !AnalyticBeam # the dishes of the core
    class: AiryBeam
    diameter: 14.0
  1: !AnalyticBeam # the smaller ones outside it
    class: GaussianBeam
    diameter: 6.0
