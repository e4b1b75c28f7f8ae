#include <trainer/hdf5.h>
#include <trainer/ops.h>

#include <set>

#include "tests/programs/program_test.h"
#include "tests/support/launch.h"

namespace trainer::test {
namespace {

using Examples = ProgramTest;

TEST_F(Examples, TheDefaultRunLearnsAndRepeatsItself) {
  ASSERT_EQ(run("lstm_embedding --history history.jsonl --threads 1"), 0) << errors_;
  EXPECT_NE(output_.find("Parameters: 23,629"), std::string::npos);
  ASSERT_EQ(history_.size(), 5U);
  EXPECT_EQ(field(4, "epoch"), "5");
  EXPECT_EQ(field(4, "steps"), "4");
  const std::string loss = field(4, "loss");
  EXPECT_LT(std::stod(loss), std::stod(field(0, "loss")) / 2);

  ASSERT_EQ(run("lstm_embedding --history history.jsonl --threads 3"), 0);
  EXPECT_EQ(field(4, "loss"), loss);
  ASSERT_EQ(run("lstm_embedding --history history.jsonl --seed 1"), 0);
  EXPECT_NE(field(4, "loss"), loss);
}

TEST_F(Examples, MemoryUsageMeasuresWhatItReportsAndKeepsToALimit) {
  ASSERT_EQ(run("memory_usage --batch-size 4 --steps 2"), 0) << errors_;
  for (const std::string name : {"Training: ", "Inference: "}) {
    const std::string reported = std::to_string(std::stoll(output_.substr(output_.find(name) + name.size())));
    EXPECT_NE(output_.find("reported, " + reported + " measured"), std::string::npos) << output_;
  }
  EXPECT_TRUE(fails(1, "memory_usage --steps 1 --memory-limit 16M", "The largest batch that fits is"));
}

TEST_F(Examples, TakeTheirSizesFromTheData) {
  for (const auto& [example, metric] : {std::pair<std::string, std::string>{"lstm_embedding", "mean_absolute_error"},
                                        {"gru_stack", "accuracy"},
                                        {"telescope_cnn", "recall"}}) {
    std::ostringstream command;
    command << example << " --data " << example << ".npz --validation " << example
            << ".npz --epochs 2 --batch-size 2 --history history.jsonl";
    ASSERT_EQ(run(command.str()), 0) << errors_;
    ASSERT_EQ(history_.size(), 2U);
    EXPECT_EQ(field(1, "steps"), "3");
    EXPECT_GE(std::stod(field(1, "val_" + metric)), 0);
    EXPECT_GT(std::stod(field(1, "seconds")), 0);
  }
}

TEST_F(Examples, TelescopeCnnGeneratesFoldersAndStreamsThem) {
  ASSERT_EQ(run("telescope_cnn --dirs a b --generate 010 --gzip 1"), 0) << errors_;
  EXPECT_EQ(load_hdf5(folder_ / "b/run0.h5", "x0").shape(), Shape({10, 1, 100, 100}));
  EXPECT_TRUE(fails(1, "telescope_cnn --dirs c b --generate 2", "empty folders"));
  EXPECT_TRUE(fails(1, "telescope_cnn --dirs a b --x images", "'x0'"));
  EXPECT_TRUE(fails(2, "telescope_cnn --dirs a", "--dirs"));
  EXPECT_TRUE(fails(2, "telescope_cnn --workers 2", "--dirs"));
}

TEST_F(Examples, TelescopeCnnStopsEarlyWithTheSameBitsOnAnyWorkers) {
  for (const std::string name : {"a", "b"}) {
    std::filesystem::create_directory(folder_ / name);
    for (const std::string file : {"/1.h5", "/2.h5"})
      save_hdf5(folder_ / name + file, {{"noise", random_normal({10, 16, 16})}}, {.chunk_rows = 3, .gzip_level = 1});
  }
  std::set<std::string> losses;
  for (const std::string workers : {"0", "1", "4", "16"}) {
    ASSERT_EQ(
        run("telescope_cnn --dirs a b --epochs 99 --patience 2 --batch-size 8 --history history.jsonl --workers " +
            workers),
        0)
        << errors_;
    ASSERT_LT(history_.size(), 99U);
    EXPECT_EQ(field(2, "steps"), "4");
    losses.insert(field(history_.back(), "loss") + " " + field(history_.back(), "val_loss"));
  }
  EXPECT_EQ(losses.size(), 1U);
}

TEST_F(Examples, RegularizedCnnCountsItsPenalties) {
  ASSERT_EQ(run("regularized_cnn --data telescope_cnn.npz --epochs 8 --history history.jsonl"), 0) << errors_;
  EXPECT_EQ(field(7, "accuracy"), "1.0");
  EXPECT_GT(std::stod(field(7, "loss")), 0.01);
}

TEST_F(Examples, SkeletonLstmLearnsFromTracksWithNan) {
  ASSERT_EQ(run("skeleton_lstm --epochs 4"), 0) << errors_;
  EXPECT_GT(std::stod(output_.substr(output_.rfind(' '))), 0.8) << output_;
}

TEST_F(Examples, DevicePreprocessingLearnsFromRawFrames) {
  ASSERT_EQ(run("device_preprocessing --epochs 3 --history history.jsonl"), 0) << errors_;
  EXPECT_GT(std::stod(field(2, "accuracy")), 0.9);
  EXPECT_TRUE(fails(1, "device_preprocessing --data telescope_cnn.npz", "needs (rows, height, width)"));
}

TEST_F(Examples, MirroredGruGivesTheSameLossesOnAnyReplicas) {
  const std::string command = "mirrored_gru --rows 8 --batch-size 4 --epochs 2";
  ASSERT_EQ(run(command), 0) << errors_;
  const std::string alone = output_;
  EXPECT_NE(alone.find("Own step, epoch 2"), std::string::npos);
  ASSERT_EQ(run(command + " --replicas 3"), 0) << errors_;
  EXPECT_EQ(output_, alone);
  if (const auto launched = launch_command(2, "'" TRAINER_BIN_DIR "'/" + command)) {
    ASSERT_EQ(std::system((*launched + " >" + folder_ / "stdout" + " 2>/dev/null").c_str()), 0);
    EXPECT_EQ(read("stdout"), alone);
  }
}

TEST_F(Examples, HaveTheSameBitsOnAnyReplicasUnderInvariant) {
  std::set<std::string> losses;
  for (const std::string replicas : {"1", "3"}) {
    ASSERT_EQ(run("lstm_embedding --epochs 2 --determinism invariant --history history.jsonl --replicas " + replicas),
              0)
        << errors_;
    losses.insert(field(1, "loss"));
  }
  EXPECT_EQ(losses.size(), 1U);
}

TEST_F(Examples, YoloRepeatsItsBitsInFlatMemory) {
  ASSERT_EQ(run("yolo_inference --side 32 --passes 2"), 0) << errors_;
  EXPECT_NE(output_.find("62001757 parameters"), std::string::npos) << output_;
  const auto memory = [&](size_t place) { return std::stoll(output_.substr(place + 9)); };
  EXPECT_EQ(memory(output_.find("same bits")), memory(output_.rfind("same bits")));
}

TEST_F(Examples, FailWithAMessageAndLoseNothing) {
  EXPECT_TRUE(fails(2, "gru_stack --epochs 0", "--epochs"));
  EXPECT_TRUE(fails(1, "gru_stack --data gru_stack.npz --history gru_stack.npz", "would overwrite"));
  ASSERT_EQ(run("gru_stack --data gru_stack.npz --epochs 1 --history history.jsonl"), 0) << errors_;
  EXPECT_TRUE(fails(1, "gru_stack --data telescope_cnn.npz --history history.jsonl", "needs (rows, steps, features)"));
  EXPECT_EQ(history_.size(), 1U);
  EXPECT_TRUE(fails(1, "lstm_embedding --data gru_stack.npz", "x1"));
}

}  // namespace
}  // namespace trainer::test
