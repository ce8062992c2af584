// airy relax's equations for hypre, on slabs of a grid with unit spacing and Dirichlet edges.
//
//   mpirun relax_hypre IN.h5 OUT.h5 SOLVER TOLERANCE
//
// SOLVER is the preconditioner of PCG: pfmg:RELAXATION:SKIP:RAP, or amg:AGGRESSIVE_LEVELS. It
// prints the iterations, and the seconds from MPI's start to its end.
#include <HYPRE.h>
#include <HYPRE_parcsr_ls.h>
#include <HYPRE_struct_ls.h>
#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ITERATIONS = 500 };

// This rank's planes, with one more on each side that has one.
typedef struct {
  int axes;
  hsize_t shape[3];
  long first, end, plane, step[3];
  double *potential, *coefficient;
  unsigned char *fixed;
} slab;

static void *need(void *pointer) {
  if (!pointer) abort();
  return pointer;
}

static void transfer(hid_t dataset, hid_t type, const slab *s, long first, long end, void *values,
                     int writes) {
  hsize_t start[3] = {first}, count[3] = {end - first, s->shape[1], s->shape[2]};
  hid_t space = H5Dget_space(dataset), packed = H5Screate_simple(s->axes, count, NULL);
  H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL);
  if ((writes ? H5Dwrite(dataset, type, packed, space, H5P_DEFAULT, values)
              : H5Dread(dataset, type, packed, space, H5P_DEFAULT, values)) < 0)
    abort();
  H5Dclose(dataset);
}

// Returns the place of the slab's own first plane.
static void *read_planes(hid_t file, const char *name, hid_t type, const slab *s) {
  if (H5Lexists(file, name, H5P_DEFAULT) <= 0) return NULL;
  long plane_bytes = s->plane * (long)H5Tget_size(type);
  long below = s->first > 0, above = s->end < (long)s->shape[0];
  char *values = need(calloc(s->end - s->first + 2, plane_bytes));
  transfer(H5Dopen2(file, name, H5P_DEFAULT), type, s, s->first - below, s->end + above,
           values + !below * plane_bytes, 0);
  return values + plane_bytes;
}

static slab read_slab(const char *path) {
  slab s = {.shape = {1, 1, 1}};
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
  s.axes = H5Sget_simple_extent_dims(H5Dget_space(H5Dopen2(file, "potential", H5P_DEFAULT)),
                                     s.shape, NULL);
  if (s.axes != 2 && s.axes != 3) abort();
  s.first = (long)s.shape[0] * rank / ranks;
  s.end = (long)s.shape[0] * (rank + 1) / ranks;
  s.plane = (long)(s.shape[1] * s.shape[2]);
  s.step[0] = 1;
  s.step[1] = (long)s.shape[s.axes - 1];
  s.step[2] = s.plane;
  s.potential = need(read_planes(file, "potential", H5T_NATIVE_DOUBLE, &s));
  s.fixed = need(read_planes(file, "fixed", H5T_NATIVE_UCHAR, &s));
  s.coefficient = read_planes(file, "coefficient", H5T_NATIVE_DOUBLE, &s);
  return s;
}

// The diagonal, and the entries towards the low and then the high neighbours. Returns the right
// side. A fixed node is an identity row that nothing links to, and the edges are all fixed.
static double equation(const slab *s, long i, double row[7]) {
  double right = 0;
  memset(row, 0, 7 * sizeof *row);
  row[0] = s->fixed[i];
  for (int side = 0; !s->fixed[i] && side < 2 * s->axes; side++) {
    long j = side < s->axes ? i - s->step[side] : i + s->step[side - s->axes];
    const double *k = s->coefficient;
    double g = !k ? 1 : s->fixed[j] ? k[i] : 2 * k[i] * k[j] / (k[i] + k[j]);
    row[0] += g;
    if (s->fixed[j])
      right += g * s->potential[j];
    else
      row[1 + side] = -g;
  }
  return right;
}

static int solve_by_pfmg(const slab *s, const long *choices, double tolerance, double *values) {
  int low[3] = {0}, high[3], entries[] = {0, 1, 2, 3}, iterations;
  for (int a = 0; a < s->axes; a++) high[a] = (int)s->shape[s->axes - 1 - a] - 1;
  low[s->axes - 1] = (int)s->first;
  high[s->axes - 1] = (int)s->end - 1;
  HYPRE_StructGrid grid;
  HYPRE_StructStencil stencil;
  HYPRE_StructMatrix matrix;
  HYPRE_StructVector right, solution;
  HYPRE_StructSolver pcg, pfmg;
  HYPRE_StructGridCreate(MPI_COMM_WORLD, s->axes, &grid);
  HYPRE_StructGridSetExtents(grid, low, high);
  HYPRE_StructGridAssemble(grid);
  HYPRE_StructStencilCreate(s->axes, s->axes + 1, &stencil);
  for (int entry = 0; entry <= s->axes; entry++)
    HYPRE_StructStencilSetElement(stencil, entry,
                                  (int[]){-(entry == 1), -(entry == 2), -(entry == 3)});
  HYPRE_StructMatrixCreate(MPI_COMM_WORLD, grid, stencil, &matrix);
  HYPRE_StructMatrixSetSymmetric(matrix, 1);
  HYPRE_StructMatrixInitialize(matrix);
  double *rows = need(malloc(s->plane * 4 * sizeof *rows)), row[7];
  for (long z = s->first; z < s->end; z++) {
    int from[3] = {0}, to[3] = {high[0], high[1]};
    from[s->axes - 1] = to[s->axes - 1] = (int)z;
    for (long i = 0, at = (z - s->first) * s->plane; i < s->plane; i++, at++) {
      values[at] = equation(s, at, row);
      memcpy(rows + i * (s->axes + 1), row, (s->axes + 1) * sizeof *row);
    }
    HYPRE_StructMatrixSetBoxValues(matrix, from, to, s->axes + 1, entries, rows);
  }
  free(rows);
  HYPRE_StructMatrixAssemble(matrix);
  for (int i = 0; i < 2; i++) {
    HYPRE_StructVector *vector = i ? &solution : &right;
    HYPRE_StructVectorCreate(MPI_COMM_WORLD, grid, vector);
    HYPRE_StructVectorInitialize(*vector);
    if (!i) HYPRE_StructVectorSetBoxValues(right, low, high, values);
    HYPRE_StructVectorAssemble(*vector);
  }
  HYPRE_StructPFMGCreate(MPI_COMM_WORLD, &pfmg);
  HYPRE_StructPFMGSetMaxIter(pfmg, 1);
  HYPRE_StructPFMGSetTol(pfmg, 0);
  HYPRE_StructPFMGSetZeroGuess(pfmg);
  HYPRE_StructPFMGSetRelaxType(pfmg, (int)choices[0]);
  HYPRE_StructPFMGSetSkipRelax(pfmg, (int)choices[1]);
  HYPRE_StructPFMGSetRAPType(pfmg, (int)choices[2]);
  HYPRE_StructPCGCreate(MPI_COMM_WORLD, &pcg);
  HYPRE_StructPCGSetTol(pcg, tolerance);
  HYPRE_StructPCGSetMaxIter(pcg, MOST_ITERATIONS);
  HYPRE_StructPCGSetPrecond(pcg, HYPRE_StructPFMGSolve, HYPRE_StructPFMGSetup, pfmg);
  HYPRE_StructPCGSetup(pcg, matrix, right, solution);
  HYPRE_StructPCGSolve(pcg, matrix, right, solution);
  HYPRE_StructPCGGetNumIterations(pcg, &iterations);
  HYPRE_StructVectorGetBoxValues(solution, low, high, values);
  return iterations;
}

static HYPRE_ParCSRMatrix assemble_rows(const slab *s, int first, int count, double *right) {
  HYPRE_IJMatrix matrix;
  void *object;
  int *lengths = need(malloc(s->plane * 9 * sizeof *lengths));
  int *rows = lengths + s->plane, *columns = rows + s->plane;
  double *entries = need(malloc(s->plane * 7 * sizeof *entries)), row[7];
  HYPRE_IJMatrixCreate(MPI_COMM_WORLD, first, first + count - 1, first, first + count - 1, &matrix);
  HYPRE_IJMatrixSetObjectType(matrix, HYPRE_PARCSR);
  int *own = need(calloc(2L * count, sizeof *own)), *other = own + count;
  for (int pass = 0; pass < 2; pass++) { // exact sizes first let hypre fill its arrays in place
    if (pass) {
      HYPRE_IJMatrixSetDiagOffdSizes(matrix, own, other);
      HYPRE_IJMatrixInitialize(matrix);
    }
    for (int at = 0; at < count;) {
      for (int i = 0, used = 0; i < s->plane; i++, at++) {
        right[at] = equation(s, at, row);
        rows[i] = first + at;
        lengths[i] = 0;
        for (int e = 0; e <= 2 * s->axes; e++) {
          if (!row[e]) continue;
          long j = !e ? at : e <= s->axes ? at - s->step[e - 1] : at + s->step[e - 1 - s->axes];
          if (!pass) (j >= 0 && j < count ? own : other)[at]++;
          columns[used] = first + (int)j;
          entries[used++] = row[e];
          lengths[i]++;
        }
      }
      if (pass) HYPRE_IJMatrixSetValues(matrix, (int)s->plane, lengths, rows, columns, entries);
    }
  }
  free(own);
  free(entries);
  free(lengths);
  HYPRE_IJMatrixAssemble(matrix);
  HYPRE_IJMatrixGetObject(matrix, &object);
  return object;
}

static int solve_by_amg(const slab *s, const long *choices, double tolerance, double *values) {
  int first = (int)(s->first * s->plane), count = (int)((s->end - s->first) * s->plane), iterations;
  HYPRE_ParCSRMatrix matrix = assemble_rows(s, first, count, values);
  HYPRE_IJVector vectors[2];
  HYPRE_Solver pcg, amg;
  void *objects[2];
  for (int i = 0; i < 2; i++) {
    HYPRE_IJVectorCreate(MPI_COMM_WORLD, first, first + count - 1, &vectors[i]);
    HYPRE_IJVectorSetObjectType(vectors[i], HYPRE_PARCSR);
    HYPRE_IJVectorInitialize(vectors[i]);
    if (!i) HYPRE_IJVectorSetValues(vectors[i], count, NULL, values);
    HYPRE_IJVectorAssemble(vectors[i]);
    HYPRE_IJVectorGetObject(vectors[i], &objects[i]);
  }
  HYPRE_BoomerAMGCreate(&amg);
  HYPRE_BoomerAMGSetMaxIter(amg, 1);
  HYPRE_BoomerAMGSetTol(amg, 0);
  HYPRE_BoomerAMGSetAggNumLevels(amg, (int)choices[0]);
  HYPRE_BoomerAMGSetKeepTranspose(amg, 1);
  HYPRE_ParCSRPCGCreate(MPI_COMM_WORLD, &pcg);
  HYPRE_ParCSRPCGSetTol(pcg, tolerance);
  HYPRE_ParCSRPCGSetMaxIter(pcg, MOST_ITERATIONS);
  HYPRE_ParCSRPCGSetPrecond(pcg, HYPRE_BoomerAMGSolve, HYPRE_BoomerAMGSetup, amg);
  HYPRE_ParCSRPCGSetup(pcg, matrix, objects[0], objects[1]);
  HYPRE_ParCSRPCGSolve(pcg, matrix, objects[0], objects[1]);
  HYPRE_ParCSRPCGGetNumIterations(pcg, &iterations);
  HYPRE_IJVectorGetValues(vectors[1], count, NULL, values);
  return iterations;
}

static void write_slab(const char *path, const slab *s, double *values) {
  for (long i = 0; i < (s->end - s->first) * s->plane; i++)
    if (s->fixed[i]) values[i] = s->potential[i];
  hid_t access = H5Pcreate(H5P_FILE_ACCESS), layout = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER);
  hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
  transfer(H5Dcreate2(file, "potential", H5T_NATIVE_DOUBLE,
                      H5Screate_simple(s->axes, s->shape, NULL), H5P_DEFAULT, layout, H5P_DEFAULT),
           H5T_NATIVE_DOUBLE, s, s->first, s->end, values, 1);
  H5Fclose(file);
}

int main(int argc, char **argv) {
  if (argc != 5) return 2;
  MPI_Init(&argc, &argv);
  double began_s = MPI_Wtime();
  long choices[3] = {0};
  char *rest = strchr(argv[3], ':');
  for (int i = 0; i < 3 && rest && *rest; i++) choices[i] = strtol(rest + 1, &rest, 10);
  HYPRE_Init();
  slab s = read_slab(argv[1]);
  double *values = need(malloc((s.end - s.first) * s.plane * sizeof *values));
  int iterations =
      (*argv[3] == 'p' ? solve_by_pfmg : solve_by_amg)(&s, choices, strtod(argv[4], NULL), values);
  write_slab(argv[2], &s, values);
  free(values);
  if (!s.first) printf("%d %.4f\n", iterations, MPI_Wtime() - began_s);
  return MPI_Finalize();
}
