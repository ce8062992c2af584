// The table reader and the YAML reader.
#include <stdio.h>
#include <unistd.h>

#include "check.h"
#include "io/text/table.h"
#include "io/text/yaml_value.h"

static const char *const path = "test_readers.txt";
static airy_pool pool;
static airy_err err;

static void save(const char *text) {
  FILE *file = fopen(path, "wb");
  CHECK(file && fputs(text, file) >= 0 && !fclose(file), "cannot write %s\n", path);
}

static int read_lengths(const char *text, airy_table *table, double **lengths) {
  static const airy_unit units[] = {{"m", 1}, {"km", 1000}, {0}};
  save(text);
  int rc = airy_table_read(path, "Name", &pool, table, &err);
  return rc ? rc : airy_table_numbers(table, 1, units, &pool, lengths, &err);
}

TEST(tables_as_people_save_them_read_alike) {
  const char *variants[] = {
      "Name Length\n\"A 1\" 1.5\nB -2000\n",
      "\xEF\xBB\xBFname\tLENGTH [m]\r\nA 1\t1.5\r\n\r\nB\t\t-2D3",
      "Sorted by Name ; first draft\n\nName;Length (m);\n;;\nA 1;1,5;\nB;-2000;\n;;\n",
      "\"Name\",\"Length [km]\"\r\"A 1\", \"0,0015\"\rB , -2\r",
      "Name,Length\n,km\n-----,-----\nA 1,0.0015\nB,−2\n",
      "Name Length\n- [km]\n\"A \"1 0.0015\nB -2\n",
      "# Name   Length\n# a remark\n\"A 1\"  1,5 # another\n  B  -2e3  \n"};
  for (int i = 0; i < COUNT_OF(variants); i++) {
    airy_table table;
    double *lengths;
    assert_ok(read_lengths(variants[i], &table, &lengths));
    assert_true(table.rows == 2 && table.columns == 2);
    assert_string_equal(airy_table_cell(&table, 0, 0), "A 1");
    assert_near(lengths[0], 1.5, 1e-15);
    assert_near(lengths[1], -2000, 0);
  }
}

TEST(ambiguous_and_broken_tables_name_the_cause) {
  const char *cases[][2] = {
      {"Name Length\nA 1,500\n", ":2: Length is '1,500', expected a number; its comma"},
      {"Name;Length\nA;1.5\nB;2,5\n", ":3: Length is '2,5'"},
      {"Name,Length\nA,1,5\n", ":2: 3 values, expected 2"},
      {"Name\tLength\tMass\nA 1\t\t3\n", ":2: Length is '', expected a number"},
      {"Name Length [furlong]\nA 1\n", "Length is in 'furlong', expected m"},
      {"Name Length\nkm\nA 1\n", ":2: has no numbers"},
      {"Name Length\nA nan\nB 1\n", "Length is in 'nan'"},
      {"Name Length [m]\n- km\nA 1\n", ":2: Length is in 'km', but in 'm'"},
      {"Name,Length\nA,\"1\" km\n", ":2: Length is '1 km'"},
      {"Name,Length,Mass\nA,#DIV/0!,2\nB,1,2\n", ":2: Length is '#DIV/0!'"},
      {"Name Length\n", "no rows"},
      {"", "no header with the column Name"}};
  for (int i = 0; i < COUNT_OF(cases); i++)
    assert_refused(read_lengths(cases[i][0], &(airy_table){0}, &(double *){0}), cases[i][1]);
}

static int read_yaml(const char *text, const airy_yaml **root) {
  save(text);
  return airy_yaml_read(path, &pool, root, &err);
}

TEST(yaml_keeps_tags_and_applies_merges) {
  const airy_yaml *root;
  assert_ok(read_yaml(
      "base: &b {x: 1, y: 2}\r\nmore: !Tag\r\n  y: 1_000\r\n  <<: *b\r\n  z: ~\r\n---\r\n", &root));
  const airy_yaml *more = airy_yaml_get(root, "more");
  double x = 0, y = 0;
  assert_ok(airy_yaml_number(airy_yaml_get(more, "x"), &x, &err));
  assert_ok(airy_yaml_number(airy_yaml_get(more, "y"), &y, &err));
  assert_true(x == 1 && y == 1000);
  assert_string_equal(more->tag, "!Tag");
  assert_null(airy_yaml_get(more, "z"));
  assert_refused(airy_yaml_check_keys(more, (const char *[]){"x", "y", NULL}, NULL, &err),
                 ":5: more.z is an unknown key");
}

TEST(python_lists_read_like_yaml_ones) {
  const char *forms[] = {"a: '[(0, 1), (2, 3)]'", "a: [(0, 1), (2, 3)]", "a: [[0, 1], [2, 3]]",
                         "a: [!!python/tuple [0, 1], !!python/tuple [2, 3]]"};
  for (int i = 0; i < COUNT_OF(forms); i++) {
    const airy_yaml *root, *list = NULL;
    assert_ok(read_yaml(forms[i], &root));
    assert_ok(airy_yaml_list(airy_yaml_get(root, "a"), &pool, &list, &err));
    assert_true(list->count == 2 && list->items[1]->count == 2);
    assert_string_equal(list->items[1]->items[1]->text, "3");
  }
}

TEST(broken_and_boundless_yaml_is_refused) {
  const airy_yaml *root;
  assert_refused(read_yaml("a: 1\nb: 2\na: 3\n", &root), ":3: key 'a' is repeated from line 1");
  assert_refused(read_yaml("a:\n\tb: 1\n", &root), "not tabs");
  assert_refused(read_yaml("a: &a [*a]\n", &root), "no complete anchor");
  assert_refused(read_yaml("a: 1\n---\na: 2\n", &root), "second document");
  assert_refused(read_yaml("a: caf\xE9\n", &root), "UTF-8");
  assert_refused(read_yaml("# nothing\n", &root), "empty");
  char text[2000] = "";
  memset(text, '[', 100);
  assert_refused(read_yaml(text, &root), "64 levels");
  int length = snprintf(text, sizeof text, "k0: &a0 [1, 1]\n");
  for (int i = 1; i < 40; i++)
    length += snprintf(text + length, 40, "k%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
  assert_refused(read_yaml(text, &root), "aliases written out");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(tables_as_people_save_them_read_alike),
                                     cmocka_unit_test(ambiguous_and_broken_tables_name_the_cause),
                                     cmocka_unit_test(yaml_keeps_tags_and_applies_merges),
                                     cmocka_unit_test(python_lists_read_like_yaml_ones),
                                     cmocka_unit_test(broken_and_boundless_yaml_is_refused)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  airy_pool_free(&pool);
  unlink(path);
  return failures;
}
