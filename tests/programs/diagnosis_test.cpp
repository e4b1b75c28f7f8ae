#include <trainer/layers/dense.h>
#include <trainer/model.h>
#include <trainer/numpy.h>
#include <trainer/ops/create.h>

#include "tests/programs/program_test.h"

namespace trainer::test {
namespace {

using Diagnosing = ProgramTest;

TEST_F(Diagnosing, TheDoctorPassesWithNoGpuAndFailsOnABadSetting) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  EXPECT_EQ(run("trainer doctor"), 0) << output_;
  EXPECT_NE(output_.find("\nGPU  "), std::string::npos) << output_;
  setenv("TRAINER_THREADS", "many", 1);
  EXPECT_EQ(run("trainer doctor --json"), 1);
  EXPECT_TRUE(output_.starts_with("{\n  \"healthy\": false")) << output_;
  EXPECT_NE(output_.find("\"problem\": \"TRAINER_THREADS"), std::string::npos) << output_;
  unsetenv("TRAINER_THREADS");
  unsetenv("CUDA_VISIBLE_DEVICES");
}

TEST_F(Diagnosing, TheCommandAndTheExamplesWriteAProfile) {
  Sequential(Input({2}), {Dense(1, {.name = "only"})}).save(folder_ / "m.keras");
  save_npy(folder_ / "x.npy", ones({4, 2}));
  const std::string predict = "trainer predict m.keras --data x.npy --out p.npy --profile ";
  ASSERT_EQ(run(predict + "trace.json"), 0) << errors_;
  EXPECT_NE(errors_.find("\nDense 'only' "), std::string::npos) << errors_;
  EXPECT_NE(read("trace.json").find("\"Dense 'only': matmul\""), std::string::npos);
  EXPECT_TRUE(fails(2, predict + "x.npy", "must end in .json"));

  ASSERT_EQ(run("lstm_embedding --epochs 1 --profile trace.json"), 0) << errors_;
  EXPECT_NE(read("trace.json").find("\"cat\":\"backward\""), std::string::npos);
  EXPECT_TRUE(fails(1, "lstm_embedding --profile absent/trace.json", "absent/trace.json"));
}

}  // namespace
}  // namespace trainer::test
