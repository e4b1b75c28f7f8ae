#include <trainer/trainer.h>

#include "tests/programs/program_test.h"
#include "tests/support/array.h"

namespace trainer::test {
namespace {

class Command : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    data_ = load_npz(folder_ / "lstm_embedding.npz");
    model_.save(folder_ / "bare.keras");
    model_.compile({.optimizer = Adam(), .loss = MeanSquaredError(), .metrics = {MeanAbsoluteError()}});
    model_.save(folder_ / "m.keras");
  }

  Tensors inputs() const { return {data_["x0"], data_["x1"]}; }

  const std::string on_data_ = " --data lstm_embedding.npz --x x0,x1";
  trainer::Arrays data_;
  Symbol numbers_ = Input({3, 2});
  Symbol ids_ = Input({3}, {.dtype = DType::Int32});
  Symbol merged_ = Concatenate()({numbers_, Embedding(20, 2)(ids_)});
  Model model_{{numbers_, ids_}, Dense(1)(merged_)};
};

TEST_F(Command, SummarisesPredictsAndEvaluatesAsTheLibraryDoes) {
  ASSERT_EQ(run("trainer summary m.keras"), 0) << errors_;
  EXPECT_NE(output_.find("Parameters: 45"), std::string::npos);

  ASSERT_EQ(run("trainer predict m.keras" + on_data_ + " --out p.npy --batch-size 2 --device cpu"), 0) << errors_;
  EXPECT_TRUE(same_bits(load_npy(folder_ / "p.npy"), model_.predict(inputs())));
  EXPECT_EQ(output_, "");

  ASSERT_EQ(run("trainer evaluate --json" + on_data_ + " --y y m.keras"), 0) << errors_;
  EXPECT_EQ(output_, to_json(model_.evaluate(inputs(), data_["y"])) + "\n");
}

TEST_F(Command, ReportsAndLimitsMemory) {
  const DeviceScope on_cpu(Device::cpu());
  ASSERT_EQ(run("trainer summary m.keras --batch-size 100 --device cpu"), 0) << errors_;
  EXPECT_NE(output_.find(std::to_string(model_.memory_report(100).training->total()) + " bytes"), std::string::npos);
  const std::string fit = "trainer fit m.keras --out o.keras --y y" + on_data_ + " --memory-limit ";
  EXPECT_EQ(run(fit + "1M"), 0) << errors_;
  EXPECT_TRUE(fails(1, fit + "2K", "out of memory"));
  for (const std::string bad : {"0", "-1", "much", "5X", "99999999999T"})
    EXPECT_TRUE(fails(2, fit + bad, "--memory-limit"));
}

TEST_F(Command, WritesAFileForEachOutput) {
  Model({numbers_, ids_}, {merged_, Flatten()(merged_)}).save(folder_ / "two.keras");
  ASSERT_EQ(run("trainer predict two.keras" + on_data_ + " --out p.npy"), 0) << errors_;
  EXPECT_EQ(load_npy(folder_ / "p_0.npy").shape(), (Shape{5, 3, 4}));
  EXPECT_EQ(load_npy(folder_ / "p_1.npy").shape(), (Shape{5, 12}));
}

TEST_F(Command, FitGoesOnFromTheFilesOptimizerState) {
  const std::string options = on_data_ + " --y y --batch-size 2 --out m.keras";
  ASSERT_EQ(run("trainer fit m.keras --epochs 2" + options), 0) << errors_;
  ASSERT_EQ(run("trainer fit m.keras --validation lstm_embedding.npz --history history.jsonl" + options), 0) << errors_;
  const History history = model_.fit(inputs(), data_["y"], {.epochs = 3, .batch_size = 2, .verbose = false});
  EXPECT_TRUE(same_bits(load_model(folder_ / "m.keras").weights(), model_.weights()));
  EXPECT_EQ(std::stod(field(0, "loss")), history[2].logs["loss"]);
  EXPECT_NE(field(0, "val_mean_absolute_error"), "absent");
}

TEST_F(Command, FitTakesAnotherOptimizerAndLossAndStopsEarly) {
  ASSERT_EQ(run("trainer fit bare.keras" + on_data_ +
                " --y y --out o.keras --optimizer sgd --learning-rate 0 --loss mae --epochs 9 --patience 2 --no-shuffle"
                " --history history.jsonl"),
            0)
      << errors_;
  ASSERT_EQ(history_.size(), 3U);
  EXPECT_NEAR(std::stod(field(2, "loss")), model_.evaluate(inputs(), data_["y"])["mean_absolute_error"], 1e-6);
}

TEST_F(Command, TellsWrongUsageFromFailureAndLosesNothing) {
  const std::string fit = "trainer fit m.keras" + on_data_ + " --y y";
  const std::string before = read("m.keras");
  EXPECT_TRUE(fails(2, "trainer", "subcommand"));
  EXPECT_TRUE(fails(2, fit, "--out"));
  EXPECT_TRUE(fails(2, fit + " --out o.h5", ".keras"));
  EXPECT_TRUE(fails(2, fit + " --out o.keras --optimizer adagrad", "Choose from"));
  EXPECT_TRUE(fails(2, fit + " --out o.keras --history ./m.keras", "would overwrite"));
  EXPECT_TRUE(fails(2, fit + " --out o.keras --device tpu", "tpu"));
  EXPECT_TRUE(fails(2, "trainer evaluate bare.keras" + on_data_ + " --y y", "--loss"));
  EXPECT_TRUE(fails(2, "trainer predict m.keras --data lstm_embedding.npz --x x0 --out p.npy", "needs 2"));
  EXPECT_TRUE(fails(1, fit + " --out absent/o.keras", "absent"));
  EXPECT_TRUE(fails(1, "trainer summary lstm_embedding.npz", "lstm_embedding.npz"));
  EXPECT_TRUE(fails(1, "trainer evaluate m.keras" + on_data_ + " --y labels", "labels"));
  EXPECT_TRUE(fails(1, fit + " --out m.keras --optimizer sgd --learning-rate 1e9 --epochs 9", "learning rate"));
  EXPECT_EQ(read("m.keras"), before);
}

}  // namespace
}  // namespace trainer::test
