#include "integrate/command/output/text_formats.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "integrate/command/output/nexus.h"

enum { FXYE_TITLE_BYTES = 80 };

static const airy_frame *first_frame(const airy_integrate_page *page) {
  const airy_integrate_job *job = &page->reduction->job;
  return &job->rows->frame[page->row * airy_integrate_merge(job)];
}

airy_phrase airy_integrate_stem_of(const airy_frame *frame) {
  airy_phrase stem = airy_text_print("%s", basename(frame->path));
  if (airy_text_ends_with(stem.text, ".gz")) stem.text[strlen(stem.text) - strlen(".gz")] = 0;
  char *dot = strrchr(stem.text, '.');
  if (dot && dot > stem.text) *dot = 0;
  return stem;
}

// GSAS takes centidegrees.
static airy_range axis_of(const airy_integrate_reduction *r) {
  airy_range axis = airy_integrate_axis(&r->job.model, AIRY_INTEGRATE_RADIAL);
  if (r->kind != AIRY_INTEGRATE_TO_FXYE) return axis;
  double factor = 100 / AIRY_DEGREE / r->job.model.geometry.unit->factor;
  return (airy_range){
      .count = axis.count, .first = axis.first * factor, .step = axis.step * factor};
}

// Each line of it stays a comment.
static void put_comment(FILE *file, const char *label, const char *text) {
  fprintf(file, "# %s", label);
  for (; *text; text++) {
    if (*text != '\r' && *text != '\n')
      fputc(*text, file);
    else if (text[1] && !(*text == '\r' && text[1] == '\n'))
      fputs("\n#   ", file);
  }
  fputc('\n', file);
}

static void put_frames(FILE *file, const airy_integrate_page *page) {
  const airy_integrate_job *job = &page->reduction->job;
  int64_t places = airy_integrate_merge(job) * airy_integrate_detectors(job);
  for (int64_t i = 0; i < places; i++) {
    airy_frame_fault fault = airy_min(page->fault[i], AIRY_FRAME_BAD_MONITOR);
    if (i && !fault) continue;
    const airy_frame *frame = airy_integrate_frame_at(job, page->row * places + i);
    airy_err source = airy_frame_name(frame);
    if (fault) airy_frame_refuse(frame, fault, &source);
    airy_text_repair(source.text);
    put_comment(file, fault ? AIRY_INTEGRATE_BAD_FRAME : "source: ", source.text);
  }
  if (job->adds) fprintf(file, "# frames added: %" PRId64 "\n", places);
}

static void put_comments(FILE *file, const airy_integrate_page *page) {
  const airy_integrate_reduction *r = page->reduction;
  fprintf(file, "# airy %s\n# fingerprint: %s\n", airy_version(), page->stamp->fingerprint.text);
  put_frames(file, page);
  for (const airy_integrate_kept *kept = r->scan.kept; kept < r->scan.kept + r->scan.kept_count;
       kept++)
    fprintf(file, "# %s = %.15g\n", kept->name,
            airy_integrate_kept_value(&r->job, kept, page->row, page->fault));
  put_comment(file, "command: ", page->stamp->command);
  put_comment(file, "settings: ", page->stamp->settings);
  put_comment(file, "calibration:\n#   ", r->poni_text);
}

static void put_column_names(FILE *file, const airy_integrate_page *page) {
  const airy_integrate_model *model = &page->reduction->job.model;
  airy_range azimuth = airy_integrate_axis(model, AIRY_INTEGRATE_AZIMUTH);
  const char *second =
      model->binning.periodic[AIRY_INTEGRATE_AZIMUTH] ? "chi" : model->setup.azimuth_unit;
  fprintf(file, "# %s", model->setup.unit);
  if (model->binning.cake)
    for (int64_t i = 0; i < azimuth.count; i++)
      fprintf(file, " %s=%.8g", second, azimuth.first + (double)i * azimuth.step);
  fprintf(file, "%s%s\n", model->binning.cake ? "" : " intensity", page->errors ? " error" : "");
}

static void put_columns(FILE *file, const airy_integrate_page *page) {
  const airy_integrate_reduction *r = page->reduction;
  airy_range axis = axis_of(r);
  for (int64_t i = 0; i < axis.count; i++) {
    if (r->kind != AIRY_INTEGRATE_TO_COLUMNS && isnan(page->intensity[i])) continue;
    fprintf(file, "%.7e", axis.first + (double)i * axis.step);
    for (int64_t at = i; at < r->job.model.weights.bins; at += axis.count)
      fprintf(file, " %.7e", page->intensity[at]);
    if (page->errors) fprintf(file, " %.7e", page->errors[i]);
    fputc('\n', file);
  }
}

static void put_fxye_head(FILE *file, const airy_integrate_page *page) {
  airy_range axis = axis_of(page->reduction);
  airy_phrase title = airy_text_print("airy: %s", basename(first_frame(page)->path));
  int64_t points = 0, first = 0;
  for (char *c = title.text; *c; c++)
    if (*c < ' ' || *c > '~') *c = '?';
  for (int64_t i = 0; i < axis.count; i++)
    if (!isnan(page->intensity[i]) && !points++) first = i;
  fprintf(file, "%.*s\n", FXYE_TITLE_BYTES, title.text);
  put_comments(file, page);
  fprintf(file, "BANK 1 %" PRId64 " %" PRId64 " CONS %.6f %.6f 0 0 FXYE\n", points, points,
          axis.first + (double)first * axis.step, axis.step);
}

// XML has no way to write most control characters.
static void put_element(FILE *file, const char *name, char *text) {
  airy_text_repair(text);
  fprintf(file, "<%s>", name);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    const char *escape = *c == '<' ? "&lt;" : *c == '>' ? "&gt;" : *c == '&' ? "&amp;" : NULL;
    if (escape)
      fputs(escape, file);
    else
      fputc(*c < ' ' && *c != '\n' && *c != '\t' ? '?' : *c, file);
  }
  fprintf(file, "</%s>", name);
}

static bool put_note(FILE *file, const airy_integrate_page *page) {
  char *text = NULL;
  size_t bytes;
  FILE *note = open_memstream(&text, &bytes);
  if (!note) return false;
  fputc('\n', note);
  put_comments(note, page);
  bool whole = !ferror(note);
  whole &= !fclose(note) && text;
  if (whole) put_element(file, "SASnote", text);
  free(text);
  return whole;
}

static void put_cansas_data(FILE *file, const airy_integrate_page *page) {
  airy_range axis = axis_of(page->reduction);
  const char *unit = !strcmp(page->reduction->job.model.setup.unit, "q_A^-1") ? "1/A" : "1/nm";
  for (int64_t i = 0; i < axis.count; i++) {
    if (isnan(page->intensity[i])) continue;
    fprintf(file, "      <Idata><Q unit=\"%s\">%.7e</Q><I unit=\"a.u.\">%.7e</I>", unit,
            axis.first + (double)i * axis.step, page->intensity[i]);
    if (page->errors) fprintf(file, "<Idev unit=\"a.u.\">%.7e</Idev>", page->errors[i]);
    fputs("</Idata>\n", file);
  }
}

// SasView's reader fails without the schema's location.
static bool put_cansas(FILE *file, const airy_integrate_page *page) {
  const airy_integrate_model *model = &page->reduction->job.model;
  airy_phrase title = airy_text_print("%s", basename(first_frame(page)->path));
  airy_phrase sample = airy_integrate_stem_of(first_frame(page));
  fputs(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<SASroot version=\"1.1\" xmlns=\"urn:cansas1d:1.1\" "
      "xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"\n"
      "         xsi:schemaLocation=\"urn:cansas1d:1.1 "
      "http://www.cansas.org/formats/1.1/cansas1d.xsd\">\n"
      "  <SASentry>\n    ",
      file);
  put_element(file, "Title", title.text);
  fprintf(file, "\n    <Run>%" PRId64 "</Run>\n    <SASdata>\n", page->row);
  put_cansas_data(file, page);
  fputs("    </SASdata>\n    <SASsample>", file);
  put_element(file, "ID", sample.text);
  fprintf(file,
          "</SASsample>\n    <SASinstrument>\n      <name>unknown</name>\n"
          "      <SASsource><radiation>x-ray</radiation><wavelength "
          "unit=\"A\">%.10g</wavelength></SASsource>\n"
          "      <SAScollimation/>\n      <SASdetector><name>%s</name></SASdetector>\n"
          "    </SASinstrument>\n    ",
          model->setup.poni.wavelength_m * 1e10, model->detector->name);
  bool whole = put_note(file, page);
  fputs("\n  </SASentry>\n</SASroot>\n", file);
  return whole;
}

bool airy_integrate_page_put(FILE *file, const airy_integrate_page *page) {
  airy_integrate_output_kind kind = page->reduction->kind;
  if (kind == AIRY_INTEGRATE_TO_CANSAS) return put_cansas(file, page);
  if (kind == AIRY_INTEGRATE_TO_FXYE) put_fxye_head(file, page);
  if (kind == AIRY_INTEGRATE_TO_COLUMNS) {
    put_comments(file, page);
    put_column_names(file, page);
  }
  put_columns(file, page);
  return true;
}

void airy_integrate_page_read_line(const airy_integrate_reduction *r, const char *line,
                                   float *intensity) {
  airy_range axis = axis_of(r);
  bool tagged = r->kind == AIRY_INTEGRATE_TO_CANSAS;
  const char *start = tagged ? strstr(line, "<Q ") : line;
  char *rest;
  if (start && tagged) start = strchr(start, '>');
  if (!start) return;
  double bin = rint((strtod(start + tagged, &rest) - axis.first) / axis.step);
  if (rest == start + tagged || !(bin >= 0 && bin < (double)axis.count)) return;
  if (tagged) rest = strstr(rest, "\">");
  if (!rest) return;
  if (tagged) rest += strlen("\">");
  for (int64_t at = (int64_t)bin; at < r->job.model.weights.bins; at += axis.count)
    intensity[at] = strtof(rest, &rest);
}
