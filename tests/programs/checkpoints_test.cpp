#include <trainer/trainer.h>

#include <algorithm>

#include "tests/programs/program_test.h"

namespace trainer::test {
namespace {

class Resumed : public ProgramTest {
 protected:
  /// Sends SIGTERM to an endless run once it has logged an epoch, and returns how many it has begun.
  int64_t terminate(const std::string& command) {
    const std::string script = "cd '" + folder_.path() + "'; '" TRAINER_BIN_DIR "'/" + command +
                               " --epochs 1000000000 >stdout 2>stderr &"
                               " while [ ! -s history.jsonl ] && kill -0 $!; do sleep 0.01; done; kill $!; wait $!";
    EXPECT_EQ(WEXITSTATUS(std::system(script.c_str())), 143);
    EXPECT_NE(read("stderr").find("stopped by SIGTERM after"), std::string::npos) << read("stderr");
    const std::string lines = read("history.jsonl");
    return std::count(lines.begin(), lines.end(), '\n') + 1;
  }

  std::vector<std::string> losses() const {
    std::vector<std::string> all;
    for (const std::string& line : history_) all.push_back(field(line, "epoch") + " " + field(line, "loss"));
    return all;
  }
};

TEST_F(Resumed, TheCommandSavesAtASignalAndEndsWithTheSameFile) {
  const Model model = Sequential(Input({3, 2}), {Dense(4), Dropout(0.5), Dense(1)});
  model.compile({.optimizer = Adam(), .loss = MeanSquaredError()});
  model.save(folder_ / "m.keras");
  const std::string fit =
      "trainer fit m.keras --data lstm_embedding.npz --x x0 --y y --batch-size 2 --history history.jsonl --out o.keras";
  const std::string epochs = " --epochs " + std::to_string(terminate(fit + " --checkpoint run") + 1);
  EXPECT_EQ(read("o.keras"), "");
  ASSERT_EQ(run(fit + epochs + " --checkpoint run --checkpoint-every 2"), 0) << errors_;
  EXPECT_NE(errors_.find("Resuming after"), std::string::npos);
  const auto resumed = std::pair(losses(), read("o.keras"));
  ASSERT_EQ(run(fit + epochs), 0) << errors_;
  EXPECT_TRUE(resumed == std::pair(losses(), read("o.keras")));

  EXPECT_TRUE(fails(1, fit + epochs + " --checkpoint run --optimizer sgd", "another run"));
  EXPECT_TRUE(fails(2, fit + " --checkpoint-every 2", "--checkpoint"));
}

TEST_F(Resumed, SoDoesAnExample) {
  const std::string example = "lstm_embedding --data lstm_embedding.npz --batch-size 2 --history history.jsonl";
  const std::string epochs = " --epochs " + std::to_string(terminate(example + " --checkpoint run") + 1);
  ASSERT_EQ(run(example + epochs + " --checkpoint run --checkpoint-every 2"), 0) << errors_;
  EXPECT_NE(errors_.find("Resuming after"), std::string::npos);
  const std::vector<std::string> resumed = losses();
  ASSERT_EQ(run(example + epochs), 0) << errors_;
  EXPECT_EQ(resumed, losses());
}

}  // namespace
}  // namespace trainer::test
