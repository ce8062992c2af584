// Measurement Sets through casacore, which has no C interface. No exception leaves this file.
#include <casacore/casa/Arrays/Matrix.h>
#include <casacore/measures/Measures/MFrequency.h>
#include <casacore/measures/Measures/Stokes.h>
#include <casacore/ms/MeasurementSets/MSColumns.h>
#include <casacore/ms/MeasurementSets/MeasurementSet.h>
#include <casacore/tables/DataMan/IncrementalStMan.h>
#include <casacore/tables/DataMan/StandardStMan.h>
#include <casacore/tables/DataMan/TiledColumnStMan.h>
#include <casacore/tables/Tables/ArrColDesc.h>
#include <casacore/tables/Tables/SetupNewTab.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>

extern "C" {
#include "export/ms.h"
}

using namespace casacore;

struct airy_ms {
  const airy_ms_layout *layout = nullptr;
  String folder;
  MeasurementSet table;
  std::unique_ptr<MSMainColumns> columns;
  double last_time_s = NAN, last_interval_s = NAN; // that were put
  double start_s = HUGE_VAL, end_s = -HUGE_VAL;
};

namespace {

const int64_t tile_values = 1 << 15;

template <typename Action>
int guarded(const char *folder, airy_err *err, Action action) {
  try {
    action();
    return AIRY_OK;
  } catch (const std::exception &failure) {
    std::snprintf(err->text, sizeof err->text, "%s: %s", folder, failure.what());
    std::replace(err->text, err->text + sizeof err->text, '\n', ' ');
    return AIRY_ERUN;
  }
}

void bind_tiled(SetupNewTable &setup, MS::PredefinedColumns column, const IPosition &cell) {
  IPosition tile =
      cell.concatenate(IPosition(1, std::max<int64_t>(tile_values / cell.product(), 1)));
  setup.bindColumn(MS::columnName(column),
                   TiledColumnStMan("Tiled" + MS::columnName(column), tile));
}

// Most columns seldom change, and are stored only where they do.
MeasurementSet make_table(const char *folder, const airy_ms_layout &layout) {
  const IPosition cell(2, layout.products, layout.channels), each(1, layout.products);
  TableDesc description = MS::requiredTableDesc();
  MS::addColumnToDesc(description, MS::DATA, cell, ColumnDesc::FixedShape);
  description.rwColumnDesc(MS::columnName(MS::FLAG)).setShape(cell);
  for (auto column : {MS::WEIGHT, MS::SIGMA})
    description.rwColumnDesc(MS::columnName(column)).setShape(each);
  SetupNewTable setup(folder, description, Table::New);
  setup.bindAll(IncrementalStMan("Incremental"));
  StandardStMan standard("Standard", 1 << 16);
  for (auto column : {MS::ANTENNA1, MS::ANTENNA2})
    setup.bindColumn(MS::columnName(column), standard);
  for (auto column : {MS::DATA, MS::FLAG}) bind_tiled(setup, column, cell);
  for (auto column : {MS::WEIGHT, MS::SIGMA}) bind_tiled(setup, column, each);
  bind_tiled(setup, MS::UVW, IPosition(1, 3));
  MeasurementSet table(setup, TableLock(TableLock::PermanentLocking), layout.rows);
  table.createDefaultSubtables(Table::New);
  return table;
}

Vector<Double> vector_of(const double *values, int64_t count) {
  return Vector<Double>(IPosition(1, count), values);
}

void add_antennas(airy_ms &ms) {
  const airy_ms_layout &layout = *ms.layout;
  ms.table.antenna().addRow(layout.antennas);
  ms.table.feed().addRow(layout.antennas);
  MSAntennaColumns antennas(ms.table.antenna());
  MSFeedColumns feeds(ms.table.feed());
  Matrix<Complex> identity(2, 2, Complex(0));
  identity.diagonal() = Complex(1);
  for (int64_t i = 0; i < layout.antennas; i++) {
    const airy_ms_antenna &antenna = layout.antenna[i];
    antennas.name().put(i, antenna.name ? antenna.name : "");
    antennas.station().put(i, antenna.name ? antenna.name : "");
    antennas.type().put(i, "GROUND-BASED");
    antennas.mount().put(i, antenna.mount ? antenna.mount : "");
    antennas.position().put(i, vector_of(antenna.itrf_m, 3));
    antennas.offset().put(i, Vector<Double>(3, 0.));
    antennas.dishDiameter().put(i, antenna.diameter_m);
    antennas.flagRow().put(i, !antenna.name);
    feeds.antennaId().put(i, static_cast<Int>(i));
    feeds.feedId().put(i, 0);
    feeds.spectralWindowId().put(i, -1);
    feeds.time().put(i, (ms.start_s + ms.end_s) / 2);
    feeds.interval().put(i, ms.end_s - ms.start_s);
    feeds.numReceptors().put(i, 2);
    feeds.beamId().put(i, -1);
    feeds.beamOffset().put(i, Matrix<Double>(2, 2, 0.));
    feeds.polarizationType().put(
        i, layout.circular ? Vector<String>{"R", "L"} : Vector<String>{"X", "Y"});
    feeds.polResponse().put(i, identity);
    feeds.position().put(i, Vector<Double>(3, 0.));
    feeds.receptorAngle().put(i, vector_of(antenna.feed_angle_rad, 2));
  }
}

void add_window(airy_ms &ms) {
  const airy_ms_layout &layout = *ms.layout;
  ms.table.spectralWindow().addRow();
  MSSpWindowColumns window(ms.table.spectralWindow());
  Vector<Double> widths = vector_of(layout.width_hz, layout.channels);
  bool falls = layout.frequency_hz[layout.channels - 1] < layout.frequency_hz[0];
  window.name().put(0, "SPW0");
  window.numChan().put(0, static_cast<Int>(layout.channels));
  window.chanFreq().put(0, vector_of(layout.frequency_hz, layout.channels));
  window.chanWidth().put(0, falls ? -widths : widths);
  window.effectiveBW().put(0, widths);
  window.resolution().put(0, widths);
  window.totalBandwidth().put(0, sum(widths));
  window.refFrequency().put(0, layout.frequency_hz[0]);
  window.measFreqRef().put(0, MFrequency::TOPO);
  window.netSideband().put(0, falls ? -1 : 1);
  window.flagRow().put(0, false);
}

void add_products(airy_ms &ms) {
  const airy_ms_layout &layout = *ms.layout;
  Vector<Int> types(layout.products);
  Matrix<Int> feeds(2, layout.products);
  for (int i = 0; i < layout.products; i++) {
    types[i] = (layout.circular ? Stokes::RR : Stokes::XX) + layout.product[i];
    feeds(0, i) = layout.product[i] / 2;
    feeds(1, i) = layout.product[i] % 2;
  }
  ms.table.polarization().addRow();
  MSPolarizationColumns polarization(ms.table.polarization());
  polarization.numCorr().put(0, layout.products);
  polarization.corrType().put(0, types);
  polarization.corrProduct().put(0, feeds);
  polarization.flagRow().put(0, false);
  ms.table.dataDescription().addRow();
  MSDataDescColumns description(ms.table.dataDescription());
  description.spectralWindowId().put(0, 0);
  description.polarizationId().put(0, 0);
  description.flagRow().put(0, false);
}

void add_field(airy_ms &ms) {
  Matrix<Double> direction(2, 1);
  direction(0, 0) = ms.layout->ra_rad;
  direction(1, 0) = ms.layout->dec_rad;
  ms.table.field().addRow();
  MSFieldColumns field(ms.table.field());
  field.name().put(0, ms.layout->field);
  field.time().put(0, ms.start_s);
  field.numPoly().put(0, 0);
  field.delayDir().put(0, direction);
  field.phaseDir().put(0, direction);
  field.referenceDir().put(0, direction);
  field.sourceId().put(0, -1);
  field.flagRow().put(0, false);
}

void add_observation(airy_ms &ms) {
  const char *site = "TELESCOPE_LOCATION"; // where pyuvdata looks
  MSObservation &table = ms.table.observation();
  table.addColumn(ArrayColumnDesc<Double>(site, IPosition(1, 3), ColumnDesc::Direct));
  table.addRow();
  ArrayColumn<Double>(table, site).put(0, vector_of(ms.layout->site_itrf_m, 3));
  MSObservationColumns observation(table);
  observation.telescopeName().put(0, ms.layout->telescope);
  observation.observer().put(0, ms.layout->telescope);
  observation.timeRange().put(0, Vector<Double>{ms.start_s, ms.end_s});
  observation.flagRow().put(0, false);
}

int create_ms(const char *folder, const airy_ms_layout *layout, airy_ms **out, airy_err *err) {
  return guarded(folder, err, [&] {
    airy_ms &ms = *(*out = new airy_ms);
    ms.layout = layout;
    ms.folder = folder;
    ms.table = make_table(folder, *layout);
    ms.columns = std::make_unique<MSMainColumns>(ms.table);
    MSMainColumns &c = *ms.columns;
    c.data().rwKeywordSet().define("QuantumUnits", layout->unit);
    c.data().rwKeywordSet().define("POL_CONVENTION", "avg");
    c.uvw().rwKeywordSet().rwSubRecord("MEASINFO").define("Ref", "J2000");
    // A value that is put in the last row so far goes on to the end.
    for (auto *zero :
         {&c.arrayId(), &c.dataDescId(), &c.feed1(), &c.feed2(), &c.fieldId(), &c.observationId()})
      zero->put(0, 0);
    c.processorId().put(0, -1);
    c.stateId().put(0, -1);
    c.scanNumber().put(0, 1);
    c.flagRow().put(0, false);
  });
}

template <typename T>
Array<T> shared(T *values, const IPosition &shape) {
  return Array<T>(shape, values, SHARE);
}

void put_times(airy_ms &ms, const airy_ms_rows &rows) {
  MSMainColumns &c = *ms.columns;
  for (int64_t i = 0; i < rows.count; i++) {
    double time_s = rows.time_s[i], interval_s = rows.interval_s[i];
    if (time_s == ms.last_time_s && interval_s == ms.last_interval_s) continue;
    for (auto *column : {&c.time(), &c.timeCentroid()}) column->put(rows.first + i, time_s);
    for (auto *column : {&c.interval(), &c.exposure()}) column->put(rows.first + i, interval_s);
    ms.last_time_s = time_s;
    ms.last_interval_s = interval_s;
    ms.start_s = std::min(ms.start_s, time_s - interval_s / 2);
    ms.end_s = std::max(ms.end_s, time_s + interval_s / 2);
  }
}

int write_ms(airy_ms *ms, const airy_ms_rows *rows, airy_err *err) {
  return guarded(ms->folder.c_str(), err, [&] {
    MSMainColumns &c = *ms->columns;
    const IPosition list(1, rows->count), each(2, ms->layout->products, rows->count);
    const IPosition cells(3, ms->layout->products, ms->layout->channels, rows->count);
    const Slicer range(IPosition(1, rows->first), list);
    put_times(*ms, *rows);
    c.antenna1().putColumnRange(range, Vector<Int>(shared(rows->antenna[0], list)));
    c.antenna2().putColumnRange(range, Vector<Int>(shared(rows->antenna[1], list)));
    c.uvw().putColumnRange(range, shared(rows->uvw_m, IPosition(2, 3, rows->count)));
    c.data().putColumnRange(range, shared(reinterpret_cast<Complex *>(rows->data), cells));
    c.flag().putColumnRange(range, shared(rows->flag, cells));
    c.weight().putColumnRange(range, shared(rows->weight, each));
    c.sigma().putColumnRange(range, shared(rows->sigma, each));
  });
}

int finish_ms(airy_ms *ms, airy_err *err) {
  return guarded(ms->folder.c_str(), err, [&] {
    add_antennas(*ms);
    add_window(*ms);
    add_products(*ms);
    add_field(*ms);
    add_observation(*ms);
    ms->table.flush(true);
    ms->columns.reset();
    ms->table = MeasurementSet();
  });
}

// A table flushes itself as it closes, which after a failed write would throw from a destructor. So
// an unfinished one is marked for deletion, and writes nothing more.
void close_ms(airy_ms *ms) {
  airy_err ignored;
  if (ms && !ms->table.isNull()) guarded("", &ignored, [&] { ms->table.markForDelete(); });
  delete ms;
}

} // namespace

extern "C" {
AIRY_API extern const airy_ms_module airy_casacore_module;
const airy_ms_module airy_casacore_module = {AIRY_VERSION, create_ms, write_ms, finish_ms,
                                             close_ms};
}
