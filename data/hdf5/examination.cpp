#include "data/hdf5/examination.h"

#include <fmt/core.h>

#include "data/hdf5/library.h"

namespace trainer::hdf5 {

void examine_library(Findings& findings) {
  const auto load = [] {
    const Scope scope("HDF5 does not work: install it again");
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    checked(TRAINER_HDF5(H5get_libversion)(&major, &minor, &release));
    return fmt::format("{}.{}.{} from {}", major, minor, release, file_of(find_symbol("H5get_libversion")));
  };
  findings.library("HDF5", fmt::format("{}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE), load,
                   Findings::Need::Required);
}

}  // namespace trainer::hdf5
