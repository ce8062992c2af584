// A host with three ranks gives two of them one job, and the third another.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "airy.h"
#include "check.h"
#include "io/hdf5/h5.h"

enum { HOST_TAG = 1 }; // which airy's messages have too

static const char system_text[] =
    "npix: 32\nwavelength: 1 um\nsweep: [wavelength: [1 um, 2 um, 3 um, 4 um]]\nplanes:\n"
    "- {optic: CircularAperture, radius: 1 m}\n"
    "- {optic: Detector, pixelscale: 1 mas, fov_pixels: 1, oversample: 1}";

TEST(each_group_of_ranks_runs_its_own_job) {
  int rank, word = 7;
  MPI_Comm group;
  airy_job *job;
  airy_err err;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  bool in_pair = rank > 0;
  const char *output = in_pair ? "test_communicator_2.h5" : "test_communicator_1.h5";
  MPI_Comm_split(MPI_COMM_WORLD, in_pair, rank, &group);
  if (rank == 2) MPI_Send(&word, 1, MPI_INT, 0, HOST_TAG, group);

  assert_ok(airy_job_create("optics", NULL, &job, &err));
  assert_refused(airy_job_set_communicator(job, MPI_Comm_c2f(MPI_COMM_NULL), &err), "is null");
  assert_ok(airy_job_set_communicator(job, MPI_Comm_c2f(group), &err));
  assert_ok(airy_job_put_text(job, "system", system_text, &err));
  assert_ok(airy_job_add_input(job, "system", &err));
  if (in_pair) assert_refused(airy_job_run(job, &err), "several ranks needs an output");
  assert_ok(airy_job_set(job, "output", output, &err));
  assert_ok(airy_job_set(job, "overwrite", NULL, &err));
  assert_ok(airy_job_run(job, &err));
  assert_non_null(strstr(airy_job_report(job), in_pair ? "\"ranks\": 2" : "\"ranks\": 1"));
  airy_job_free(job);

  // The peak of an Airy pattern falls as the square of the wavelength.
  airy_h5_scope scope = {0};
  hid_t file;
  double peaks[4];
  assert_ok(airy_h5_open(output, &scope, &file, &err));
  assert_ok(airy_h5_read(file, "psf", H5T_NATIVE_DOUBLE, COUNT_OF(peaks), peaks, &err));
  airy_h5_release(&scope);
  for (int i = 1; i < COUNT_OF(peaks); i++)
    assert_near(peaks[0] / peaks[i], (i + 1) * (i + 1), 1e-9);

  if (rank == 1) MPI_Recv(&word, 1, MPI_INT, 1, HOST_TAG, group, MPI_STATUS_IGNORE);
  MPI_Barrier(group);
  unlink(output);
  MPI_Comm_free(&group);
}

int main(void) {
  int provided;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_group_of_ranks_runs_its_own_job)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  if (failures) MPI_Abort(MPI_COMM_WORLD, 1); // the other ranks may be waiting for this one
  MPI_Finalize();
  return 0;
}
