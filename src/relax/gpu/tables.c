#include "relax/gpu/tables.h"

// A column shares an item's divisions and its work on x and y. So many items, with a dozen loads of
// a quad each, are enough to keep an H100's memory busy.
enum { LONGEST_COLUMN = 8, LEAST_COLUMNS = 32768 };
enum { TAIL_NODES = 8192 }; // four quads of a colour for each item of a group

int airy_relax_gpu_tail(const airy_relax_job *job) {
  int tail = 1;
  while (airy_relax_nodes(&job->level[tail]) >= TAIL_NODES) tail++;
  return tail;
}

static int64_t layers_along(const airy_relax_level_axis *axis) {
  return axis->end - axis->first + 2 * axis->ghosts;
}

// The table has each level's axes in turn, with their ghosts.
static int64_t first_layer(const airy_relax_job *job, int level, int axis) {
  int64_t count = 0;
  for (int i = 0; i < 3 * level + axis; i++) count += layers_along(&job->level[i / 3].axis[i % 3]);
  return count;
}

int64_t airy_relax_layer_count(const airy_relax_job *job) {
  return first_layer(job, job->levels, 0);
}

static int place_of(const airy_relax_level *level, int a, int64_t i) {
  return (int)(a == AIRY_RELAX_X ? airy_relax_x_slot(level, i)
                                 : airy_relax_place(&level->axis[a], i) / AIRY_RELAX_QUAD);
}

static airy_relax_layer layer_of(const airy_relax_level *level, int a, int64_t i) {
  const airy_relax_level_axis *axis = &level->axis[a];
  airy_relax_layer layer = {.at = place_of(level, a, i),
                            .colour = airy_relax_axis_colour(axis, i),
                            .parent = place_of(level + 1, a, airy_relax_parent(axis, i))};
  for (int high = 0; high < 2; high++) {
    int64_t next = high ? i + 1 : i - 1;
    layer.near[high] = place_of(level, a, next) - layer.at;
    layer.beside[high] = (int)(airy_relax_wrap(axis, next) - i);
  }
  airy_relax_cell_double(axis, i, layer.exact_cell);
  airy_relax_cell_float(axis, i, layer.cell);
  return layer;
}

void airy_relax_list_layers(const airy_relax_job *job, airy_relax_layer *layers) {
  for (const airy_relax_level *level = job->level; level < job->level + job->levels; level++)
    for (int a = 0; a < 3; a++) {
      const airy_relax_level_axis *axis = &level->axis[a];
      for (int64_t i = axis->first - axis->ghosts; i < axis->end + axis->ghosts; i++)
        *layers++ = layer_of(level, a, i);
    }
}

airy_relax_op airy_relax_op_on(const airy_relax_job *job, int index, int kind, airy_relax_box box) {
  const airy_relax_level *level = &job->level[index];
  bool by_nodes = kind == AIRY_RELAX_OP_DIRECT || kind == AIRY_RELAX_OP_NODES;
  int64_t width = airy_div_up(level->axis[AIRY_RELAX_X].nodes, by_nodes ? 1 : 2 * AIRY_RELAX_QUAD);
  int64_t height = airy_relax_box_side(&box, AIRY_RELAX_Y);
  int64_t depth = airy_relax_box_side(&box, AIRY_RELAX_Z);
  int64_t length = airy_clamp(width * height * depth / LEAST_COLUMNS, 1, LONGEST_COLUMN);
  airy_relax_op op = {.kind = kind,
                      .width = (uint32_t)width,
                      .height = (uint32_t)height,
                      .columns = (uint32_t)(width * height * airy_div_up(depth, length)),
                      .length = (int)length,
                      .first_y = (int)box.first[AIRY_RELAX_Y],
                      .first_z = (int)box.first[AIRY_RELAX_Z],
                      .end_z = (int)box.end[AIRY_RELAX_Z],
                      .half_row = (int)(airy_relax_pitch(level) / 2 / AIRY_RELAX_QUAD),
                      .coarse_half_row = (int)(airy_relax_pitch(level + 1) / 2 / AIRY_RELAX_QUAD),
                      .flat = (int)level->flat,
                      .stored = (int)level->stored,
                      .open_x = (int)level->open_x,
                      .odd_seam = (int)level->odd_seam,
                      .has_exceptions = level->open_x || (!level->stored && job->cuts.rows)};
  for (int array = 0; array < AIRY_RELAX_ARRAYS; array++) op.bytes_to[array] = 4 * level->at[array];
  for (int a = 0; a < 3; a++) {
    const airy_relax_level_axis *axis = &level->axis[a];
    op.layers[a] = (int)(first_layer(job, index, a) + axis->ghosts - axis->first);
    op.nodes[a] = (int)axis->nodes;
    op.halved[a] = (int)axis->halved;
  }
  return op;
}
