#include <sys/stat.h>
#include <trainer/doctor.h>

#include <algorithm>
#include <filesystem>

#include "core/findings.h"
#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/time_limit.h"

namespace trainer::test {
namespace {

Finding finding_of(const Diagnosis& diagnosis, const std::string& name) {
  const auto found = std::ranges::find(diagnosis.findings, name, &Finding::name);
  return found != diagnosis.findings.end() ? *found : Finding{name, "absent"};
}

Diagnosis doctor_with(const char* variable, const std::string& value) {
  setenv(variable, value.c_str(), 1);
  Diagnosis diagnosis = doctor();
  unsetenv(variable);
  return diagnosis;
}

TEST(Doctor, ListsTheMachine) {
  const Diagnosis diagnosis = doctor_with("CUDA_VISIBLE_DEVICES", "");
  EXPECT_TRUE(diagnosis.is_healthy()) << to_string(diagnosis);
  for (const char* name : {"OS", "CPU features", "Compiler", "CUDA", "MPI", "GPU"})
    EXPECT_NE(finding_of(diagnosis, name).value, "absent") << name;
  EXPECT_EQ(finding_of(diagnosis, "CPU self-test").value, "passed");
  EXPECT_NE(finding_of(diagnosis, "HDF5").value.find(", loaded 1."), std::string::npos);
}

TEST(Doctor, OutlivesALibraryThatCrashes) {
  const TemporaryFolder folder;
  std::filesystem::copy(file_of(reinterpret_cast<void*>(doctor)), folder / "cut.so");
  std::filesystem::resize_file(folder / "cut.so", 4096);  // The loader then touches pages past its end.
  const Diagnosis diagnosis = doctor_with("TRAINER_MPI_LIBRARY", folder / "cut.so");
  EXPECT_FALSE(diagnosis.is_healthy());
  EXPECT_TRUE(finding_of(diagnosis, "MPI").problem.ends_with("install MPI again, and check LD_LIBRARY_PATH."));
  EXPECT_NE(finding_of(diagnosis, "Default device").value, "absent");
}

TEST(Doctor, OutlivesALibraryThatHangs) {
  const TemporaryFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe.so").c_str(), 0600), 0);
  const TimeLimit limit(0.5);
  const Diagnosis diagnosis = doctor_with("TRAINER_MPI_LIBRARY", folder / "pipe.so");
  EXPECT_TRUE(finding_of(diagnosis, "MPI").problem.starts_with("the examination hung for 0.5 s: install"));
}

}  // namespace
}  // namespace trainer::test
