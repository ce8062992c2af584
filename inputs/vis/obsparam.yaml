# A made-up array watches a cloud of emission, among point sources, pass overhead.
freq:
  start_freq: 100000000.0 # Hz, the first channel's centre
  end_freq: 200000000.0
  Nfreqs: 11
time:
  start_time: 2460000.0 # UTC Julian date
  integration_time: 60.0 # seconds
  Ntimes: 4
telescope:
  array_layout: layout.csv
  telescope_config_name: telescope.yaml
sources:
  catalog: catalog.txt
polarization_array: [xx, yy] # xy and yx need polarised beams
