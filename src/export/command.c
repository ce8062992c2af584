#include "export/command.h"

#include <dlfcn.h>

#include "core/base.h"
#include "export/convert.h"
#include "export/folder.h"

static int load_module(const airy_ms_module **table, airy_err *err) {
  static const char name[] = "libairy-casacore.so";
  int rc;
  void *module = dlopen(name, RTLD_NOW); // it stays loaded, as casacore has exit handlers
  NEED(module, AIRY_EINPUT,
       "Measurement Sets need casacore; install casacore-dev and build airy again (%s)", dlerror());
  *table = dlsym(module, "airy_casacore_module");
  NEED(*table && !strcmp((*table)->version, airy_version()), AIRY_EINPUT,
       "%s is from another version of airy", name);
done:
  return rc;
}

static int write_rows(airy_ctx *ctx, const airy_ms_module *module, airy_export *export,
                      const char *folder, airy_err *err) {
  int rc;
  airy_ms *ms = NULL;
  int64_t rows = export->layout.rows, step = export->from->most_rows;
  double clock_s = airy_clock_s();
  TRY(module->create(folder, &export->layout, &ms, err));
  for (int64_t first = 0; first < rows; first += step) {
    NEED(!airy_ctx_stopping(ctx, 0), AIRY_ERUN, "stopped, and an export cannot be resumed");
    TRY(airy_export_take(export, first, airy_min(step, rows - first), err));
    airy_stage_lap(&ctx->stages, AIRY_STAGE_READ, &clock_s);
    TRY(module->write(ms, &export->rows, err));
    airy_stage_lap(&ctx->stages, AIRY_STAGE_WRITE, &clock_s);
    airy_ctx_progress(ctx, first + export->rows.count, rows);
  }
  rc = module->finish(ms, err);
done:
  module->close(ms);
  return rc;
}

static int convert(airy_ctx *ctx, const airy_request *request, airy_facts *facts,
                   airy_phrase *summary, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  airy_uvh5_stream from = {0};
  airy_export export;
  airy_export_folder folder = {.lock = -1};
  const airy_ms_module *module;
  const char *input = request->words[0];
  if (request->output)
    TRY(airy_export_folder_check(&folder, request->output, input, request->targets->overwrite,
                                 &pool, err));
  TRY(airy_uvh5_stream_open(input, &from, err));
  TRY(airy_export_start(&export, &from, &pool, err));
  TRY(load_module(&module, err));
  const airy_ms_layout *layout = &export.layout;
  double row_bytes =
      8.125 * (double)(layout->channels * layout->products) + 8. * layout->products + 32;
  ADD_FACTS(facts, {"rows", .number = (double)layout->rows},
            {"channels", .number = (double)layout->channels},
            {"products", .number = layout->products},
            {"output_bytes", .number = round(row_bytes * (double)layout->rows)});
  *summary = airy_text_print("%s, %s", airy_text_count(layout->rows, "row").text,
                             airy_text_count(layout->channels, "channel").text);
  if (request->dry) goto done;
  TRY(airy_export_folder_begin(&folder, err));
  TRY(write_rows(ctx, module, &export, folder.partial, err));
  rc = airy_export_folder_publish(&folder, err);
done:
  airy_export_folder_discard(&folder);
  airy_uvh5_stream_close(&from);
  airy_pool_free(&pool);
  return rc;
}

const airy_command airy_export_command = {
    .name = "export",
    .summary = "convert phased visibilities to a Measurement Set",
    .input = "FILE.uvh5",
    .example = "sim.uvh5 -o sim.ms",
    .precision = AIRY_SINGLE,
    .options = (const airy_opt[]){{0}},
    .config_bytes = 1,
    .format = &(const airy_format){.extensions = (const char *const[]){".ms", NULL}},
    .convert = convert};
