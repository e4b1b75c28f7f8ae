#include <trainer/csv.h>
#include <trainer/hdf5.h>
#include <trainer/trainer.h>

#include "tests/programs/program_test.h"
#include "tests/support/array.h"

namespace trainer::test {
namespace {

class CommandData : public ProgramTest {
 protected:
  void write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories(std::filesystem::path(folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
  }

  void save(const Model& model, const Loss& loss) const {
    model.compile({.optimizer = SGD(), .loss = loss});
    model.save(folder_ / "m.keras");
  }

  /// The weights that `fit` gives with these arguments.
  Tensors trained(const std::string& arguments) {
    EXPECT_EQ(run("trainer fit m.keras --out o.keras --batch-size 2 " + arguments), 0) << errors_;
    return load_model(folder_ / "o.keras").weights();
  }

  const Tensor x_{{4, 2}, {1, 2, 3, 4, 5, 6, 7, 9}};
  const Tensor y_{{4}, {0, 1, 1, 0}};
};

TEST_F(CommandData, EveryFormatTrainsToTheSameBits) {
  const Sequential model(Input({2}), {Dense(1)});
  save(model, MeanSquaredError());
  model.fit(x_, y_, {.batch_size = 2, .shuffle = false, .verbose = false});

  write("t.CSV", "Y;b;a\n0;2;1\n1;4;3\n1;6;5\n0;9,0;7\n");
  write("idx/images", std::string("\0\0\x08\2\0\0\0\4\0\0\0\2\1\2\3\4\5\6\7\x09", 20));
  write("idx/labels", std::string("\0\0\x08\1\0\0\0\4\0\1\1\0", 12));
  save_npy(folder_ / "x.npy", x_);
  save_npy(folder_ / "y.npy", y_);
  save_npz(folder_ / "t.npz", {{"x", x_}, {"y", y_}});
  write("h5/notes.txt", "");
  save_hdf5(folder_ / "h5/a.h5", {{"g/x", slice(x_, 0, {0, 3})}, {"y", slice(y_, 0, {0, 3})}});
  save_hdf5(folder_ / "h5/b.h5", {{"g/x", slice(x_, 0, {3})}, {"y", slice(y_, 0, {3})}});
  for (const std::string data : {
           "t.npz --x x --y y --validation t.npz",
           "t.CSV --x a,B --y y --validation t.CSV",
           "x.npy y.npy --validation idx/images,idx/labels",
           "x.npy --y y.npy",
           "y.npy x.npy --x x --y y",
           "idx --x images --y labels",
           "h5 --x g/x --y y --workers 2 --validation h5",
           "h5/a.h5 h5/b.h5 --x g/x --y y --workers 0",
       }) {
    EXPECT_TRUE(same_bits(trained("--no-shuffle --data " + data), model.weights())) << data;
  }
  const std::string invariant = "--data x.npy y.npy --determinism invariant --replicas ";
  EXPECT_TRUE(same_bits(trained(invariant + "1"), trained(invariant + "2")));
  EXPECT_EQ(run("trainer evaluate --data x.npy y.npy m.keras"), 0) << errors_;
  EXPECT_TRUE(fails(2, "trainer evaluate m.keras --data x.npy", "needs 2 of them"));
  EXPECT_TRUE(fails(2, "trainer evaluate m.keras --data h5", "g/x"));
  EXPECT_TRUE(fails(2, "trainer evaluate m.keras --data t.CSV", "Y, b, a"));
  EXPECT_TRUE(fails(2, "trainer evaluate m.keras --data t.npz --x x --y y --window 2", "--window is for CSV"));
  EXPECT_TRUE(fails(1, "trainer evaluate m.keras --data idx --x images --y absent", "images, labels"));
  EXPECT_TRUE(fails(2, "trainer predict m.keras --data t.CSV --x a,b --out p.csv --determinism exact", "exact"));
}

TEST_F(CommandData, ForecastsFromWindowsWithTheTrainingFilesIds) {
  const Symbol numbers = Input({2, 1});
  const Symbol ids = Input({2}, {.dtype = DType::Int32});
  const Model model({numbers, ids}, Dense(1)(Flatten()(Concatenate()({numbers, Embedding(3, 1)(ids)}))));
  save(model, MeanSquaredError());
  write("train.csv", "level,wind\n1,SE\n2,NE\n3,NW\nNA,NE\n5,SE\n6,SE\n7,NE\n");
  write("later.csv", "Wind,Level\nSE,1\nNW,2\nSE,3\n");
  write("other.csv", "level,wind\n1,SE\n2,calm\n3,SE\n");

  const std::string fit = "trainer fit m.keras --out o.keras --data train.csv --x level,wind --y level";
  EXPECT_TRUE(fails(1, fit + " --window 2", "line 5, column 'level'"));
  EXPECT_NE(errors_.find("--missing drop"), std::string::npos);
  EXPECT_TRUE(fails(2, fit + " --missing drop", "--window 2"));
  EXPECT_TRUE(fails(1, fit + " --window 2 --missing drop --validation other.csv", "--unseen drop"));
  const Tensors weights = trained(
      "--no-shuffle --data train.csv --x level,wind --y level --window 2 --missing drop --validation later.csv");
  model.fit({Tensor({2, 2}, {1, 2, 5, 6}), Tensor({2, 2}, {2, 0, 2, 2})}, Tensor({2}, {3, 7}),
            {.shuffle = false, .verbose = false});
  EXPECT_TRUE(same_bits(weights, model.weights()));

  model.save(folder_ / "bare.keras");
  const std::string bare = "trainer predict bare.keras --data later.csv --x level,wind --window 2 --out q.csv";
  EXPECT_TRUE(fails(2, bare, "--ids-from"));
  ASSERT_EQ(run(bare + " --ids-from train.csv --missing drop"), 0) << errors_;
  ASSERT_EQ(run("trainer predict o.keras --data later.csv --x level,wind --window 2 --out p.csv"), 0) << errors_;
  EXPECT_TRUE(same_bits(load_csv(folder_ / "q.csv")["column2"], load_csv(folder_ / "p.csv")["column2"]));
  const CsvTable predictions = load_csv(folder_ / "p.csv");
  EXPECT_EQ(predictions["after_line"].to_vector(), (std::vector<float>{3, 4}));
  EXPECT_TRUE(same_bits(predictions.matrix({"level"}),
                        model.predict({Tensor({2, 2}, {1, 2, 2, 3}), Tensor({2, 2}, {2, 1, 1, 2})})));
  ASSERT_EQ(
      run("trainer predict o.keras --data train.csv --x level,wind --y level --window 2 --missing drop --out p.csv"), 0)
      << errors_;
  EXPECT_EQ(load_csv(folder_ / "p.csv")["after_line"].to_vector(), (std::vector<float>{3, 7}));
  EXPECT_TRUE(
      fails(2, "trainer predict o.keras --data later.csv --x level,wind --window 2 --out later.csv", "overwrite"));
}

TEST_F(CommandData, NoOutputReplacesAnInput) {
  save(Sequential(Input({2}), {Dense(1)}), MeanSquaredError());
  write("f/ids.csv", "a,b\n1,2\n");
  write("t.csv", "a,b\n1,2\n");
  save_npy(folder_ / "f/x.npy", x_);
  save_npy(folder_ / "f/y.npy", y_);
  std::filesystem::create_hard_link(folder_ / "f/y.npy", folder_ / "link");
  std::filesystem::create_symlink("f/x.npy", folder_ / "link.json");
  for (const std::string command : {
           "predict m.keras --data f --x x --out f/x.npy",
           "predict m.keras --data f/x.npy --y f/y.npy --out f/y.npy",
           "predict m.keras --data t.csv --x a,b --ids-from f/ids.csv --out f/ids.csv",
           "fit m.keras --data f --x x --y y --out o.keras --history link",
           "evaluate m.keras --data f --x x --y y --profile link.json",
       }) {
    EXPECT_TRUE(fails(2, "trainer " + command, "would overwrite")) << command;
  }
  EXPECT_TRUE(same_bits({load_npy(folder_ / "f/x.npy"), load_npy(folder_ / "f/y.npy")}, {x_, y_}));
  for (int time = 0; time < 2; ++time)
    EXPECT_EQ(run("trainer predict m.keras --data f --x x --out f/p.npy"), 0) << errors_;
}

TEST_F(CommandData, ValidationFilesAreNotTrainedOn) {
  save(Sequential(Input({2}), {Dense(1)}), MeanSquaredError());
  write("runs/notes.txt", "");
  for (const char* name : {"runs/a.h5", "runs/b.h5"}) save_hdf5(folder_ / name, {{"x", x_}, {"y", y_}});
  std::filesystem::create_symlink("runs/b.h5", folder_ / "link.h5");
  const std::string fit = "trainer fit m.keras --out o.keras --x x --y y --data ";
  EXPECT_TRUE(fails(2, fit + "runs --validation link.h5", "share 1 of their files, such as link.h5"));
  EXPECT_TRUE(fails(2, fit + "runs/a.h5 --validation runs", "share 1 of their files"));
  EXPECT_TRUE(fails(0, fit + "runs --validation runs/a.h5 link.h5", "is the training data"));
  ASSERT_EQ(run(fit + "runs/a.h5 --validation link.h5"), 0) << errors_;
  EXPECT_EQ(errors_.find("is the training data"), std::string::npos);
}

TEST_F(CommandData, TheModelKeepsItsInputColumns) {
  save(Sequential(Input({2}), {Dense(1)}), MeanSquaredError());
  write("t.csv", "a,b,y\n1,2,0\n3,5,1\n");
  write("later.csv", "B,y,A,c\n2,0,1,7\n5,1,3,7\n");
  trained("--data t.csv --x a..b --y y");
  const std::string predict = "trainer predict o.keras --data later.csv --out p.npy";
  EXPECT_TRUE(fails(2, predict + " --x b,a", "It was trained on a, b"));
  EXPECT_TRUE(fails(0, predict + " --x a,c", "other columns"));
  ASSERT_EQ(run(predict), 0) << errors_;
  EXPECT_TRUE(
      same_bits(load_npy(folder_ / "p.npy"), load_model(folder_ / "o.keras").predict(Tensor({2, 2}, {1, 2, 3, 5}))));
  EXPECT_EQ(run("trainer evaluate o.keras --data later.csv --y y"), 0) << errors_;
  write("latin.csv", "a,\xB0,y\n1,2,0\n3,5,1\n");
  trained("--data latin.csv --x column1,column2 --y y");
  EXPECT_EQ(vocabulary_of(load_model(folder_ / "o.keras")), (Vocabulary{.outputs = {"y"}}));
}

TEST_F(CommandData, WritesClassNamesAsText) {
  const Sequential model(Input({1}), {Dense(2, {.activation = Activation::Softmax})});
  model.weights()[0].detach().assign(Tensor({1, 2}, {-200, 200}));
  save(model, SparseCategoricalCrossentropy());
  write("t.csv", "x,kind\n1,good\n-1,=bad()\n");
  trained("--data t.csv --x x --y kind");
  ASSERT_EQ(run("trainer predict o.keras --data t.csv --x x --out p.csv"), 0) << errors_;
  EXPECT_EQ(read("p.csv"), "line,kind,kind_=bad(),kind_good\n2,good,0,1\n3,'=bad(),1,0\n");
  ASSERT_EQ(run("trainer summary o.keras"), 0) << errors_;
  EXPECT_NE(output_.find("=bad(), good"), std::string::npos);
  write("t.csv", "x,kind\n1,0\n\n1,2\n");
  EXPECT_TRUE(fails(1, "trainer evaluate m.keras --data t.csv --x x --y kind", "line 4 of t.csv"));
}

TEST_F(CommandData, ClassFoldersKeepTheirIds) {
  // One grey pixel of 0 or of 255.
  const std::string dark(
      "\211PNG\15\12\32\12\0\0\0\15IHDR\0\0\0\1\0\0\0\1\10\0\0\0\0\72\176\233U\0\0\0\12IDATx\234c\140\0\0\0\2\0\1H\257"
      "\244q\0\0\0\0IEND\256B\140\202",
      67);
  const std::string light(
      "\211PNG\15\12\32\12\0\0\0\15IHDR\0\0\0\1\0\0\0\1\10\0\0\0\0\72\176\233U\0\0\0\12IDATx\234c\370\17\0\1\1\1\0\2618"
      "\366\24\0\0\0\0IEND\256B\140\202",
      67);
  write("train/dark/a.png", dark);
  write("train/light/b.png", light);
  write("test/light/c.png", light);
  write("odd/grey/d.png", light);
  save(Sequential(Input({2, 2, 3}),
                  {Rescaling(1.0 / 255, -0.5), Flatten(), Dense(1, {.activation = Activation::Sigmoid})}),
       BinaryCrossentropy());
  trained("--data train --validation test --epochs 010 --learning-rate 1 --history history.jsonl");
  ASSERT_EQ(history_.size(), 10U);
  EXPECT_LT(std::stod(field(9, "val_loss")), 0.2);
  ASSERT_EQ(run("trainer predict o.keras --data test/light --out p.csv"), 0) << errors_;
  EXPECT_TRUE(read("p.csv").starts_with("file,class,class_light\ntest/light/c.png,light,0.")) << read("p.csv");
  write("flat/a.JFIF", dark);
  write("flat/b.jpe", light);
  write("flat/c.webp", "");
  ASSERT_EQ(run("trainer predict o.keras --data flat --out p.csv"), 0) << errors_;
  EXPECT_EQ(load_csv(folder_ / "p.csv").rows(), 2);
  EXPECT_NE(errors_.find("1 images are left out, such as 'flat/c.webp'"), std::string::npos) << errors_;
  EXPECT_TRUE(fails(1, "trainer evaluate o.keras --data odd", "'grey'"));
  EXPECT_TRUE(fails(2, "trainer fit m.keras --data train --out o.keras --epochs 0x10", "whole number"));
}

TEST_F(CommandData, TheVocabularyIsSavedWithTheModel) {
  const Sequential model(Input({1}), {Dense(1)});
  model.save(folder_ / "m.keras");
  EXPECT_EQ(vocabulary_of(load_model(folder_ / "m.keras")), std::nullopt);
  const Vocabulary vocabulary{{{"wind", {"NaN", "", "\"\n\u00E9"}}, {"kind", {"a"}}}, {"kind"}, {"wind", "level"}};
  set_vocabulary(model, vocabulary);
  model.save(folder_ / "m.keras");
  EXPECT_EQ(vocabulary_of(load_model(folder_ / "m.keras")), vocabulary);
  EXPECT_THROW(set_vocabulary(model, {{{"wind", {"\xFF"}}}}), UsageError);
}

}  // namespace
}  // namespace trainer::test
