#include "vis/noise.h"

#include "num/elementary.h"

static const double reference_hz = 150e6;

// SplitMix64's step and finaliser (Steele, Lea and Flood 2014), as a hash of a key and a word.
static uint64_t mix(uint64_t key, uint64_t word) {
  uint64_t z = (key ^ word) + 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

static uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static double uniform(uint64_t bits) { return ((double)(bits >> 12) + 0.5) * 0x1p-52; }

// Each input is an antenna's feed. The value for two inputs is the conjugate of that for the same
// two in reverse, and real if they are one.
static void add_one(uint64_t key, uint64_t one, uint64_t two, double rms, double *value) {
  key = mix(mix(key, one < two ? one : two), one < two ? two : one);
  double size = rms * sqrt(-log(uniform(mix(key, 0)))), sine, cosine; // Box and Muller
  airy_sincos_turns(uniform(mix(key, 1)), &sine, &cosine);
  value[0] += size * cosine * (one == two ? M_SQRT2 : 1);
  value[1] += size * sine * AIRY_ORDER(two, one);
}

void airy_vis_noise_add(const airy_vis_noise *noise, int64_t time, int64_t first_channel,
                        int64_t channels, double *values) {
  static const uint64_t feeds[4][2] = {{0, 0}, {1, 1}, {0, 1}, {1, 0}}; // from the code -5 down
  const airy_uvh5_header *h = noise->header;
  uint64_t of_time = mix(mix(0, (uint64_t)noise->seed), bits_of(h->utc_jd[time]));
  for (int64_t c = 0; c < channels; c++) {
    double hz = h->frequency_hz[first_channel + c];
    double per_root_second = noise->sefd_jy * pow(hz / reference_hz, noise->spectral_index) /
                             sqrt(h->channel_width_hz[first_channel + c]);
    uint64_t key = mix(of_time, bits_of(hz));
    for (int64_t b = 0; b < h->baselines; b++) {
      int64_t row = h->row ? h->row_of[time * h->baselines + b] : 0;
      if (row < 0) continue;
      double seconds = h->row ? h->row[row].integration_s : h->integration_s[time];
      uint64_t one = 2 * (uint64_t)h->antenna_number[h->pairs[2 * b]],
               two = 2 * (uint64_t)h->antenna_number[h->pairs[2 * b + 1]];
      for (int i = 0; i < h->products; i++) {
        const uint64_t *feed = feeds[-5 - h->product_code[i]];
        add_one(key, one + feed[0], two + feed[1], per_root_second / sqrt(seconds),
                values + ((b * channels + c) * h->products + i) * 2);
      }
    }
  }
}
