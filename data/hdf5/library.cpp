#include "data/hdf5/library.h"

#include <dlfcn.h>

#include <atomic>

#include "core/activity.h"
#include "core/fail.h"
#include "core/watchdog.h"

namespace trainer::hdf5 {
namespace {

std::atomic<uint64_t> turns = 0;

std::unique_lock<std::recursive_timed_mutex> lock_library() {
  static auto* const mutex = new std::recursive_timed_mutex;
  std::unique_lock lock(*mutex, std::try_to_lock);
  if (!lock) {
    const Wait wait("waiting for HDF5");
    Deadline deadline = deadline_after(default_time_limit());
    for (uint64_t seen = turns; !lock.try_lock_until(std::chrono::system_clock::now() + AwakeClock::kLongestSleep);) {
      if (const uint64_t now = turns; std::exchange(seen, now) != now) deadline = deadline_after(default_time_limit());
      if (AwakeClock::now() < deadline) continue;
      throw Stalled<FileError>(with_threads(
          "another thread is stuck in the HDF5 library. Weights can be saved without it, as .safetensors."));
    }
  }
  ++turns;
  return lock;
}

void* library = nullptr;
const char* current_problem = "";

void open_library() {
  library = dlopen(TRAINER_HDF5_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr)
    fail<FileError>(
        "HDF5 and model files need the HDF5 library, which did not load ({}): install it, or add its folder to "
        "LD_LIBRARY_PATH.",
        dlerror());
  // Its own clean-up at exit complains on stderr after some damaged files, and nothing of ours is open by then.
  TRAINER_HDF5(H5dont_atexit)();
  TRAINER_HDF5(H5open)();
}

}  // namespace

void* find_symbol(const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail<FileError>("{} has no {}. Build libtrainer again.", TRAINER_HDF5_LIBRARY, name);
  return symbol;
}

Scope::Scope(const char* problem) : lock_(lock_library()), outer_problem_(std::exchange(current_problem, problem)) {
  if (library == nullptr) open_library();
  TRAINER_HDF5(H5Eget_auto2)(H5E_DEFAULT, &printer_, &printer_data_);
  TRAINER_HDF5(H5Eset_auto2)(H5E_DEFAULT, nullptr, nullptr);
}

Scope::~Scope() {
  current_problem = outer_problem_;
  TRAINER_HDF5(H5Eset_auto2)(H5E_DEFAULT, printer_, printer_data_);
}

void close_if_possible(hid_t id) noexcept {
  try {
    const Scope scope;
    const Handle closed(id);
  } catch (const Error&) {
    // The wait that met the stall has reported it.
  }
}

void fail_with_cause() {
  std::string cause = "no cause given";
  const auto innermost = [](unsigned place, const H5E_error2_t* error, void* text) -> herr_t {
    if (place == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  TRAINER_HDF5(H5Ewalk2)(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &cause);
  TRAINER_HDF5(H5Eclear2)(H5E_DEFAULT);
  // The system's words for a failed read or write lie among a dozen details.
  constexpr std::string_view kSystemWords = "error message = '";
  if (size_t start = cause.find(kSystemWords); start != std::string::npos) {
    start += kSystemWords.size();
    cause = cause.substr(start, cause.find('\'', start) - start);
  }
  fail<FileError>("{} ({})", current_problem, cause);
}

Handle linking_with_groups() {
  Handle linking(TRAINER_HDF5(H5Pcreate)(TRAINER_HDF5(H5P_CLS_LINK_CREATE_ID_g)));
  checked(TRAINER_HDF5(H5Pset_create_intermediate_group)(linking, 1));
  return linking;
}

Handle timeless_creation() {
  Handle creation(TRAINER_HDF5(H5Pcreate)(TRAINER_HDF5(H5P_CLS_DATASET_CREATE_ID_g)));
  checked(TRAINER_HDF5(H5Pset_obj_track_times)(creation, false));
  return creation;
}

hid_t memory_type(DType dtype) {
  if (dtype == DType::Float32) return TRAINER_HDF5(H5T_NATIVE_FLOAT_g);
  if (dtype == DType::Float64) return TRAINER_HDF5(H5T_NATIVE_DOUBLE_g);
  if (dtype == DType::Int32) return TRAINER_HDF5(H5T_NATIVE_INT32_g);
  return dtype == DType::Int64 ? TRAINER_HDF5(H5T_NATIVE_INT64_g) : TRAINER_HDF5(H5T_NATIVE_UINT8_g);
}

bool is_plain_number(hid_t type) {
  const size_t size = TRAINER_HDF5(H5Tget_size)(type);
  const H5T_class_t kind = TRAINER_HDF5(H5Tget_class)(type);
  if ((size != 1 && size != 2 && size != 4 && size != 8) || (kind != H5T_INTEGER && kind != H5T_FLOAT) ||
      TRAINER_HDF5(H5Tget_precision)(type) != 8 * size || TRAINER_HDF5(H5Tget_offset)(type) != 0) {
    return false;
  }
  if (kind == H5T_INTEGER) return true;
  size_t sign = 0, exponent_at = 0, exponent = 0, mantissa_at = 0, mantissa = 0;
  checked(TRAINER_HDF5(H5Tget_fields)(type, &sign, &exponent_at, &exponent, &mantissa_at, &mantissa));
  const size_t usual = size == 2 ? 5 : size == 4 ? 8 : 11;
  return size > 1 && exponent == usual && sign == 8 * size - 1 && mantissa_at == 0 && mantissa == sign - exponent &&
         exponent_at == mantissa && TRAINER_HDF5(H5Tget_ebias)(type) == (size_t{1} << (usual - 1)) - 1;
}

}  // namespace trainer::hdf5
