# A made-up array of 48 dipole stations follows one field for four hours.
freq: {start_freq: 140000000.0, end_freq: 160000000.0, Nfreqs: 5, channel_width: 5000000.0}
time: {start_time: 2459999.97, integration_time: 600.0, Ntimes: 24}
phase_center: {ra: 52.0, dec: -35.0}
telescope: {oskar_model: array.tm}
sources: {catalog: sky.skymodel}
