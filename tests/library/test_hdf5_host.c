// libairy inside a program that uses HDF5 too, or has not started it.
#include <hdf5.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tiffio.h>
#include <unistd.h>

#include "airy.h"
#include "check.h"

enum { SIDE = 8, THREADS = 4, ROUNDS = 2000 };

static const char *const tiff_op = "add:image=test_hdf5_host.tif";
static const char *const hdf5_op = "add:image=test_hdf5_host.h5";
static const char *const host_path = "test_hdf5_host.own.h5";

// True if the op adds its file's ramp to zeros.
static bool adds_ramp(const char *op) {
  float in[SIDE * SIDE] = {0}, out[SIDE * SIDE];
  airy_image_layout layout = {1, 1, {1, SIDE, SIDE}, {AIRY_FLOAT, 4}};
  airy_chain *chain;
  airy_err err;
  bool right = !airy_chain_create((const char *[]){op, NULL}, &layout, NULL, &chain, &err) &&
               !airy_chain_run(chain, in, out, &err);
  airy_chain_free(chain);
  for (int i = 0; right && i < SIDE * SIDE; i++) right = out[i] == (float)i;
  return right;
}

// True if a job copies the file, to another or with no output to memory.
static bool copies(const char *input, const char *output) {
  airy_job *job;
  airy_err err;
  bool right = !airy_job_create("image", NULL, &job, &err) &&
               !airy_job_add_input(job, input, &err) && !airy_job_set(job, "device", "cpu", &err) &&
               !airy_job_set(job, "overwrite", NULL, &err) &&
               !(output && airy_job_set(job, "output", output, &err)) && !airy_job_run(job, &err);
  if (right && !output) right = ((const float *)airy_job_result(job, "data")->data)[11] == 11;
  airy_job_free(job);
  return right;
}

// In a process of its own, so that this one has not started HDF5.
static void in_child(bool (*work)(void)) {
  int status;
  fflush(NULL);
  pid_t child = fork();
  if (!child) exit(!work());
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
}

static bool write_ramps(void) {
  float ramp[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; i++) ramp[i] = (float)i;
  TIFF *tiff = TIFFOpen("test_hdf5_host.tif", "w");
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, SIDE);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, SIDE);
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 32);
  TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP);
  TIFFWriteEncodedStrip(tiff, 0, ramp, sizeof ramp);
  TIFFClose(tiff);
  hid_t file = H5Fcreate("test_hdf5_host.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_chunk(layout, 2, (hsize_t[]){2, SIDE});
  hid_t space = H5Screate_simple(2, (hsize_t[]){SIDE, SIDE}, NULL);
  hid_t data = H5Dcreate2(file, "data", H5T_NATIVE_FLOAT, space, H5P_DEFAULT, layout, H5P_DEFAULT);
  return H5Dwrite(data, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, ramp) >= 0;
}

static int set_up(void **state) {
  (void)state;
  in_child(write_ramps);
  return 0;
}

// HDF5 sets its types' handles when it starts.
static bool tiff_leaves_hdf5_unstarted(void) {
  return adds_ramp(tiff_op) && copies("test_hdf5_host.tif", "test_hdf5_host.copy.tif") &&
         H5T_NATIVE_INT_g < 0;
}

static void only_an_hdf5_file_starts_hdf5(void **state) {
  (void)state;
  in_child(tiff_leaves_hdf5_unstarted);
}

static void *repeat(void *right) {
  for (int i = 0; i < ROUNDS; i++) {
    *(bool *)right &= adds_ramp(i % 4 ? hdf5_op : tiff_op);
    if (i % 20 == 0) *(bool *)right &= copies("test_hdf5_host.h5", NULL);
  }
  return NULL;
}

static bool threads_add_ramps(void) {
  pthread_t threads[THREADS];
  bool right[THREADS], all = true;
  for (int i = 0; i < THREADS; i++) {
    right[i] = true;
    pthread_create(&threads[i], NULL, repeat, &right[i]);
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(threads[i], NULL);
    all &= right[i];
  }
  return all;
}

static void objects_on_any_thread_read_files(void **state) {
  (void)state;
  in_child(threads_add_ramps);
}

static herr_t count_error(hid_t stack, void *count) {
  (void)stack;
  ++*(int *)count;
  return 0;
}

static bool handler_hears_only_the_host(void) {
  static int errors;
  H5Eset_auto2(H5E_DEFAULT, count_error, &errors);
  bool quiet = adds_ramp(hdf5_op) && !adds_ramp("add:image=test_hdf5_host.h5:/none") && !errors;
  quiet &= copies("test_hdf5_host.h5", NULL) && !copies("test_hdf5_host.h5:/none", NULL) && !errors;
  H5Dclose(H5I_INVALID_HID);
  return quiet && errors == 1;
}

static void the_hosts_error_handler_is_put_back(void **state) {
  (void)state;
  in_child(handler_hears_only_the_host);
}

static bool leave_a_file_open(void) {
  bool right = adds_ramp(hdf5_op);
  hid_t file = H5Fcreate(host_path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  return right && H5Gcreate2(file, "kept", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT) >= 0;
}

static bool find_its_group(void) {
  return H5Lexists(H5Fopen(host_path, H5F_ACC_RDONLY, H5P_DEFAULT), "kept", H5P_DEFAULT) > 0;
}

static void hdf5_closes_the_hosts_files_at_exit(void **state) {
  (void)state;
  in_child(leave_a_file_open);
  in_child(find_its_group);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(only_an_hdf5_file_starts_hdf5),
                                     cmocka_unit_test(objects_on_any_thread_read_files),
                                     cmocka_unit_test(the_hosts_error_handler_is_put_back),
                                     cmocka_unit_test(hdf5_closes_the_hosts_files_at_exit)};
  return cmocka_run_group_tests(tests, set_up, NULL);
}
