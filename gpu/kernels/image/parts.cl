// The joined parts of a tile, by atomic union-find (Playne and Hawick 2018). A voxel's parent is
// never later than itself, so a root is its part's first voxel.

#define NO_PART 0xFFFFFFFFu
#define STRETCH 32 // voxels along x that are joined from the start

// Others may be changing the parents meanwhile, but only to earlier voxels of the same part.
DEVICE uint32_t root_of(volatile GLOBAL uint32_t *parent, uint32_t i) {
  for (uint32_t next = parent[i]; next != i; next = parent[i]) i = next;
  return i;
}

DEVICE void unite(GLOBAL uint32_t *parent, uint32_t a, uint32_t b) {
  for (;;) {
    a = root_of(parent, a);
    b = root_of(parent, b);
    if (a == b) return;
    uint32_t high = a > b ? a : b, low = a > b ? b : a, old = ATOMIC_MIN(&parent[high], low);
    if (old == high) return;
    a = old;
    b = low;
  }
}

// Runs that touch are joined once, where the later of the two begins.
DEVICE void join_row(GLOBAL uint32_t *parent, uint32_t i, uint32_t other, int64_t x, int64_t width,
                     bool begins, bool diagonals) {
  bool left = x > 0 && parent[other - 1] != NO_PART, middle = parent[other] != NO_PART;
  if (middle && (begins || !left)) unite(parent, i, other);
  if (!diagonals || middle) return;
  if (left && begins) unite(parent, i, other - 1);
  if (x + 1 < width && parent[other + 1] != NO_PART) unite(parent, i, other + 1);
}

// `view` is the mask, and when painting the output. `list` is a count, a gap, and then pairs.
KERNEL image_parts(int64_t phase, GLOBAL char *data, image_view view, image_view tile,
                   image_rule rule, GLOBAL uint32_t *parent, GLOBAL uint32_t *of_root,
                   GLOBAL uint32_t *list, int64_t number) {
  uint32_t i = (uint32_t)ITEM(0);
  if (phase == IMAGE_ASSIGN) {
    if (i < number) of_root[list[2 * (int64_t)i]] = list[2 * (int64_t)i + 1];
    return;
  }
  OWN_VOXEL(view);
  const uint32_t width = (uint32_t)tile.size[2], plane = width * (uint32_t)tile.size[1];
  if (phase == IMAGE_PAINT) {
    uint32_t own = parent[index_in(&tile, z, y, x)],
             value = own == NO_PART ? (uint32_t)number : of_root[own];
    if (view.type == AIRY_U8)
      ((GLOBAL uint8_t *)data)[index_in(&view, z, y, x)] = (uint8_t)value;
    else
      ((GLOBAL uint32_t *)data)[index_in(&view, z, y, x)] = value;
    return;
  }
  GLOBAL const char *mask = data + index_in(&view, z, y, x);
  int64_t behind = 0;
  if (phase == IMAGE_START ||
      (phase == IMAGE_TALLY && (x + 1 == width || (x + 1) % STRETCH == 0 || !mask[1])))
    while (*mask && behind < x % STRETCH && mask[-behind - 1]) behind++;
  else
    behind = -1;
  if (phase == IMAGE_START) {
    parent[i] = *mask ? i - (uint32_t)behind : NO_PART;
    of_root[i] = 0;
  }
  if (!*mask) return;
  if (phase == IMAGE_JOIN) {
    bool begins = x == 0 || !mask[-1];
    if (!begins && x % STRETCH == 0) unite(parent, i, i - 1);
    if (y > tile.at[1]) join_row(parent, i, i - width, x, width, begins, rule.diagonals);
    if (z > tile.at[0])
      for (int64_t dy = -rule.diagonals; dy <= rule.diagonals; dy++)
        if (y + dy >= tile.at[1] && y + dy < tile.at[1] + tile.size[1])
          join_row(parent, i, (uint32_t)(i - plane + dy * width), x, width, begins, rule.diagonals);
  } else if (phase == IMAGE_TALLY) {
    uint32_t root = root_of(parent, i);
    parent[i] = root;
    if (behind >= 0)
      ATOMIC_ADD(&of_root[root], (uint32_t)image_weigh_run(&rule, z, y, x - behind, x + 1));
  } else if (phase == IMAGE_LIST && parent[i] == i) {
    int64_t place = 1 + (int64_t)ATOMIC_ADD(&list[0], 1u);
    list[2 * place] = i;
    list[2 * place + 1] = of_root[i];
  }
}
