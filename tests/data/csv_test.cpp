#include <trainer/csv.h>
#include <trainer/ops.h>

#include <filesystem>
#include <random>
#include <sstream>

#include "tests/data/scratch_file.h"
#include "tests/support/array.h"
#include "tests/support/expect.h"

namespace trainer::test {
namespace {

using Numbers = std::vector<double>;
using Texts = std::vector<std::string>;

CsvTable table_of(const std::string& text, const CsvOptions& options = {}) {
  return load_csv(ScratchFile(text).path(), options);
}

Numbers column(const std::string& text, const std::string& name, const CsvOptions& options = {}) {
  return table_of(text, options)[name].to_vector<double>();
}

testing::AssertionResult refused(const std::string& text, const std::string& name,
                                 std::initializer_list<std::string_view> parts, const CsvOptions& options = {}) {
  return throws<FileError>([&] { column(text, name, options); }, parts);
}

TEST(Csv, AFirstLineIsNeitherAddedNorLostInSilence) {
  for (const std::string first : {"country,1990,1991,1992", "country,1990,2000,2005", "item,1,2,3", "a,1.5,note,,,,"}) {
    const std::string more = first.ends_with(',') ? ",1,1,1\n" : "\n";
    std::string text = first + "\n";
    for (const char* row : {"b,5,3,4", "c,7,1,2", "d,2,9,4"}) text += row + more;
    EXPECT_TRUE(refused(text, "column2", {"line 1", "may be a header or data"})) << first;
  }
  const std::string rows = "b,2,7,4\nc,3,1,8\nd,4,9,2\n";
  EXPECT_EQ(column("country,1990,1991,1992\n" + rows, "1991", {.header_line = 1}), (Numbers{7, 1, 9}));
  EXPECT_EQ(column("a,1,2\nb,3,4\nc,5,6\n", "column2"), (Numbers{1, 3, 5}));
  EXPECT_EQ(column("Year,2024,,\nname,p,q,r\n" + rows, "p"), (Numbers{2, 3, 4}));
  for (const std::string first : {"a,1.5,,\n", "a,1.5,?,?\n"}) {
    EXPECT_EQ(column(first + rows, "column2", {.missing_markers = {"?"}}), (Numbers{1.5, 2, 3, 4}));
    EXPECT_EQ(table_of(first + rows, {.missing = Missing::Drop, .missing_markers = {"?"}}).dropped_rows(), 1);
  }
  EXPECT_EQ(column("a,x,y,1.5,,\nb,x,y,2,7,4\nc,x,y,3,1,8\n", "column4"), (Numbers{1.5, 2, 3}));
}

TEST(Csv, FilesAsPeopleSaveThemGiveTheSameArrays) {
  for (const char* text : {
           "size,wind dir,y\n1.5,NW,-2\n20,SE,3\n0.25,NW,4\n",
           "size,wind dir,y\r\n1.5,NW,-2\r\n20,SE,3\r\n0.25,NW,4",
           "size,wind dir,y\r1.5,NW,-2\r20,SE,3\r0.25,NW,4\r",
           "\xEF\xBB\xBFsize;wind dir;y\n1,5;NW;-2\n20;SE;3\n0,25;NW;4\n",
           "size\twind dir\ty\n15e-1\tNW\t\u22122\n+20\tSE\t3.0\n.25\tNW\t4\n",
           "size|wind dir|y\n1.5|NW|-2\n20|SE|3\n0.25|NW|4\n",
           "# size wind_dir y\n  1.5  NW -2 \n 20 SE\t3\n0.25 NW 4\n",
           "\"size\",\"wind dir\",\"y\"\n\"1,5\",\"NW\",\"-2\"\n\"20\",\"SE\",\"3\"\n\"0,25\",\"NW\",\"4\"\n",
           " SIZE , WindDir, Y\n 1.5 , NW , -2\n20, \"SE\" , 3\n0.25, NW, 4\n",
           "\n,size,,wind dir,y,\n,1.5,,NW,-2,\n,,,,,\n  \n,20,,SE,3,a note\n,0.25,,NW,4,\n,,,,,\n\n",
           "size,wind dir,y\n1.5,NW,-2,\n20,SE,3,\n0.25,NW,4,\n",
           "size,wind dir,y,\n1.5,NW,-2\n20,SE,3\n0.25,NW,4\n",
           "Report 2024, final\n\nsize;wind dir;y\n1,5;NW;-2\n20;SE;3\n0,25;NW;4\n",
           "Report,,\nBy,Ann,\n,,\nsize,wind dir,y\n1.5,NW,-2\n20,SE,3\n0.25,NW,4\n",
           "sep=;\nInputs;Inputs;Label\nsize;wind dir;y\n1.5;NW;-2\n20;SE;3\n0.25;NW;4\n",
           "\"size\",\"wind dir\",\"y\"\n\"1\",1.5,\"NW\",-2\n\"2\",20,\"SE\",3\n\"3\",0.25,\"NW\",4\n",
           "\"size\",\"wind dir\",\"y\",\"z\"\n\"1\",1.5,\"NW\",-2,\n\"2\",20,\"SE\",3,\n\"3\",0.25,\"NW\",4,\n",
           "size,wind dir,y,\n1,1.5,NW,-2,\n2,20,SE,3,\n3,0.25,NW,4,\n",
           "No,size,wind dir,y\n1,1.5,NW,-2,\n2,20,SE,3,\n3,0.25,NW,4,\n",
           ",size,wind dir,y\n0,1.5,NW,-2\n1,20,SE,3\n2,0.25,NW,4\n",
           "y,note,wind dir,size\n-2,\"a, \"\"b\"\"\nc\",NW,1.5\n3,7,SE,20\n4,\"Big\" \xFF,NW,0.25\n",
       }) {
    SCOPED_TRACE(text);
    const CsvTable table = table_of(text);
    EXPECT_EQ(table.matrix({"size", "wind dir", "y"}).to_vector(),
              (std::vector<float>{1.5, 0, -2, 20, 1, 3, 0.25, 0, 4}));
    EXPECT_EQ(table.vocabulary().categories.at(table.names({"wind dir"})[0]), (Texts{"NW", "SE"}));
    EXPECT_EQ(table["wind dir"].dtype(), DType::Int32);
  }
}

TEST(Csv, FindsColumnsByPositionAndRange) {
  EXPECT_EQ(table_of("A title\n1,5,3\n4,5,6\n").matrix({"column2..column3"}).to_vector<double>(),
            (Numbers{5, 3, 5, 6}));
  EXPECT_EQ(column("1,5 2,5\n3,5 4,5\n", "column2"), (Numbers{2.5, 4.5}));
  EXPECT_EQ(column("id,2010,2011\n7,1.5,2\n8,3,4\n", "2010"), (Numbers{1.5, 3}));
  EXPECT_EQ(column(",0,1\n0,1.5,2\n1,3,4\n", "1"), (Numbers{2, 4}));
  EXPECT_EQ(column("Title\nvalue\n1.5\n2\n", "value"), (Numbers{1.5, 2}));
  EXPECT_EQ(column("city\nNew York\nLe Mans\n", "city"), (Numbers{1, 0}));
  EXPECT_EQ(column("\"x\"\n\"1\",5\n\"2\",6\n", "x"), (Numbers{5, 6}));
  EXPECT_EQ(column("Temp\u00E9rature,a,A\n1,2,3\n", "TEMPE\u0301RATURE"), Numbers{1});
  EXPECT_EQ(column("b,a,A\n1,2,3\n", "A"), Numbers{3});
  EXPECT_EQ(column("a,b\nTRUE,1\nfalse,2\n", "a"), (Numbers{1, 0}));
  EXPECT_EQ(table_of("a,b,a,\n1,2,3,\n").names(), (Texts{"column1", "b", "column3"}));
  EXPECT_TRUE(refused("a,b,a\n1,2,3\n", "a", {"two columns", "column1 or column3"}));
  EXPECT_TRUE(refused("a,b\n1,2\n", "c", {"no column 'c'", "'a', 'b'", ".header_line"}));
  EXPECT_TRUE(throws<UsageError>([] { column("a,b\n1,2\n", "b", {.columns = {"a"}}); }, {"was not read"}));
}

TEST(Csv, RoundsNumbersAsStrtodDoes) {
  std::mt19937_64 random(1);
  std::string text = "x\n";
  Numbers expected;
  for (const char* cell :
       {"9007199254740993", "123456789012345678901234567890", "2.2250738585072011e-308", "1e-400", "5."}) {
    text.append(cell) += '\n';
    expected.push_back(std::strtod(cell, nullptr));
  }
  for (int i = 0; i < 2000; ++i) {
    const std::string cell = std::to_string(random() >> (random() % 64)) + "." + std::to_string(random()) + "e" +
                             std::to_string(static_cast<int>(random() % 500) - 250);
    text.append(cell) += '\n';
    expected.push_back(std::strtod(cell.c_str(), nullptr));
  }
  for (int i = 0; i < 4000; ++i) {
    std::string cell = std::to_string(1'000'000'000 + random() % 1'000'000'000).substr(1, 1 + random() % 9);
    if (i % 3 != 0) cell.insert(random() % (cell.size() + 1), ".");
    if (i % 2 != 0) cell.insert(0, "-");
    text.append(cell) += '\n';
    expected.push_back(std::strtod(cell.c_str(), nullptr));
  }
  EXPECT_EQ(column(text, "x"), expected);
  EXPECT_EQ(column("x\n1.2.3\n-\n1:5\n.\n1/2\n\u00B5\n", "x"), (Numbers{2, 0, 4, 1, 3, 5}));
  EXPECT_TRUE(throws<FileError>([] { table_of("x\n1\n1e39\n").matrix({"x"}); }, {"line 3", "float32"}));
}

TEST(Csv, AnAmbiguousNumberNamesTheOptionThatSettlesIt) {
  const std::string points = "a;b\n1.234;1\n987;2\n";
  EXPECT_TRUE(refused(points, "a", {"line 2", "'a'", "'1.234'", ".decimal = '.'", ".thousands = '.'"}));
  EXPECT_EQ(column(points, "a", {.decimal = '.'}), (Numbers{1.234, 987}));
  EXPECT_EQ(column(points, "a", {.thousands = '.'}), (Numbers{1234, 987}));
  EXPECT_EQ(column("a;b\n1.234;0.5\n", "a", {.columns = {"a"}}), Numbers{1.234});
  EXPECT_EQ(column("a;b\n1,234;0,5\n", "a"), Numbers{1.234});
  EXPECT_TRUE(refused("a;b\n1.234;0,5\n", "a", {"'1.234'", ".thousands"}));
  EXPECT_TRUE(refused("a;b\n1,234;5\n", "a", {"'1,234'", ".decimal = ','"}));
  EXPECT_TRUE(refused("a,b\n\"1,234\",0.5\n", "a", {"'1,234'", ".thousands = ','"}));
  EXPECT_TRUE(refused("a;b\n1,5;1\n2.5;1\n", "a", {"line 2", "line 3"}));
  EXPECT_TRUE(refused("a\tb\n1,234.5\t1\n", "a", {"line 2", ".thousands = ','"}));
  EXPECT_EQ(column("a\tb\n-1,234,567.5\t1\n", "a", {.thousands = ','}), Numbers{-1234567.5});
  EXPECT_EQ(column("a;b\n1\u00A0234,5;1\n", "a", {.thousands = ' '}), Numbers{1234.5});
  EXPECT_TRUE(refused("a\tb\n12,34\t1\n", "a", {"'12,34'", "decimal mark"}, {.thousands = ','}));
  EXPECT_TRUE(refused("a\n1,5\n2,5\n", "a", {".decimal = ','"}));
  EXPECT_EQ(column("a\n1,5\n2,5\n", "a", {.decimal = ','}), (Numbers{1.5, 2.5}));
  for (const std::string cell : {"$5", "12%", "3 kg", "(4)"})
    EXPECT_TRUE(refused("a,b\n" + cell + ",1\n", "a", {"line 2", cell, ".text_columns = {\"a\"}"}));
}

TEST(Csv, ABadColumnStopsOnlyThoseWhoAskForIt) {
  const std::string text = "a,b,c,d,e\n1,2,NW,x,1\n3,?,nw,y,inf\n5,6,SE,7,2\n";
  EXPECT_EQ(column(text, "a", {.missing = Missing::Drop}), (Numbers{1, 3, 5}));
  EXPECT_TRUE(refused(text, "b", {"line 3", "column 'b'", "'?'", ".missing_markers = {\"?\"}", ".skip_lines = {3}"}));
  EXPECT_TRUE(refused(text, "c", {"line 3", "'nw'", "'NW' on line 2", ".text_columns"}));
  EXPECT_TRUE(refused(text, "d", {"line 4", "'7'", ".text_columns"}));
  EXPECT_TRUE(refused(text, "e", {"line 3", "'inf'"}));
  EXPECT_EQ(column(text, "d", {.text_columns = {"d"}}), (Numbers{1, 2, 0}));
  EXPECT_EQ(column(text, "b", {.skip_lines = {3}}), (Numbers{2, 6}));
  EXPECT_TRUE(throws<FileError>([&] { table_of(text, {.columns = {"a", "b"}}); }, {"'?'"}));
}

TEST(Csv, ADamagedTableIsRefusedWithItsLine) {
  const std::string start = "a,b,c\n1,2,3\n4,5,6\n";
  EXPECT_TRUE(refused(start + "7,8", "a", {"line 4", "cut off", ".footer_lines = 1"}, {.missing = Missing::Drop}));
  EXPECT_EQ(column(start + "7,8", "a", {.footer_lines = 1}), (Numbers{1, 4}));
  EXPECT_TRUE(refused(start + "7,8\n1,2,3\n", "a", {"line 4", "2 fields", "Missing::Drop"}));
  EXPECT_EQ(column(start + "7,8\n1,2,3\n", "a", {.missing = Missing::Drop}), (Numbers{1, 4, 1}));
  EXPECT_TRUE(refused(start + "7,8,5,\n1,2,3\n", "a", {"line 4", "4 fields", ".skip_lines = {4}"}));
  EXPECT_TRUE(refused(start + "7,\"8,9\n1,2,3\n", "a", {"line 4", "not closed", ".quotes = false"}));
  EXPECT_TRUE(refused(start + "7,\"8,9\n1,\"2\",3\n", "a", {"line 4", "not closed"}));
  EXPECT_EQ(column(start + "7,\"8,9\n", "c", {.quotes = false}), (Numbers{3, 6, 9}));
  EXPECT_TRUE(refused(start + "Total,7,9\n", "b", {"line 4", "totals", ".footer_lines = 0"}));
  EXPECT_EQ(column(start + "Total,7,9\n", "b", {.footer_lines = 0}), (Numbers{2, 5, 7}));
  EXPECT_TRUE(refused("a,b\n1.5,2,3\n2.5,2,3\n", "a", {"2 names", ".row_names = false"}));
  EXPECT_EQ(column("a,b\n1.5,2,3\n2.5,2,3\n", "a", {.row_names = false}), (Numbers{1.5, 2.5}));
  EXPECT_TRUE(refused("a,b\n1,7,\n2,8,\n3,9,\n", "a", {".row_names = true"}));
  EXPECT_TRUE(refused("0,1,2\n5,3,4\n", "column1", {".header_line = 1", ".header_line = 0"}));
  EXPECT_EQ(column("0,1,2\n5,3,4\n", "column1", {.header_line = 0}), (Numbers{0, 5}));
  EXPECT_EQ(column("0,1,2\n5,3,4\n", "1", {.header_line = 1}), Numbers{3});
  EXPECT_TRUE(refused("", "a", {"empty"}));
  EXPECT_TRUE(refused("a,b\n", "a", {"no rows"}));
  EXPECT_TRUE(refused(start, "a", {"line 9"}, {.header_line = 9}));
  EXPECT_TRUE(refused(std::string(1'000'001, ',') + "1\n", "a", {"limit"}, {.separator = ','}));
}

TEST(Csv, OtherEncodingsAreNamed) {
  const std::string wide(
      "\xFF\xFE"
      "a\0\n\0"
      "7\0",
      8);
  EXPECT_TRUE(refused(wide, "a", {".encoding = \"UTF-16\""}));
  EXPECT_EQ(column(wide, "a", {.encoding = "UTF-16"}), Numbers{7});
  EXPECT_TRUE(refused("a,b\ncaf\xE9,1\n", "a", {"line 2", ".encoding"}));
  EXPECT_EQ(table_of("a,b\ncaf\xE9,1\n", {.encoding = "Windows-1252"}).vocabulary().categories.at("a"),
            Texts{"caf\u00E9"});
  EXPECT_EQ(column("a,b\ncaf\u00E9,1\ncafe\u0301,2\n", "a"), (Numbers{0, 0}));
}

TEST(Csv, MissingValuesAreRefusedDroppedOrFilled) {
  const std::string text = "a;b;c\n1;x;5\nNA;y;6\n3;;7\n4;x;-200,0\n";
  EXPECT_TRUE(refused(text, "a", {"line 3", "column 'a'", "'NA'", ".missing = Missing::Drop", "Missing::Fill"}));
  EXPECT_TRUE(refused(text, "c", {"line 5", "'-200,0'"}, {.missing_markers = {"-200"}}));
  const CsvTable dropped =
      table_of(text, {.columns = {"a", "c"}, .missing = Missing::Drop, .missing_markers = {"-200"}});
  EXPECT_EQ(dropped["c"].to_vector<double>(), (Numbers{5, 7}));
  EXPECT_EQ(dropped.lines(), (std::vector<int64_t>{2, 4}));
  EXPECT_EQ(dropped.dropped_rows(), 2);
  const CsvTable filled = table_of(text, {.missing = Missing::Fill, .fill_value = -1});
  EXPECT_EQ(filled.matrix({"a", "b"}).to_vector<double>(), (Numbers{1, 1, -1, 2, 3, 0, 4, 1}));
  EXPECT_EQ(filled.vocabulary().categories.at("b"), (Texts{"", "x", "y"}));
  EXPECT_TRUE(refused("a\n1\n\n3\n", "a", {"line 3", "missing"}));
  EXPECT_EQ(column("a,b\nNA,1\nDE,2\n", "a", {.text_columns = {"a"}}), (Numbers{1, 0}));
  EXPECT_TRUE(refused("a,b\n,1\n2,\n", "a", {"all of its 2 rows"}, {.missing = Missing::Drop}));
}

TEST(Csv, AGivenVocabularyFixesTheIds) {
  const Vocabulary known = table_of("kind,n\nb,1\nNA,2\n7,3\n", {.text_columns = {"kind"}}).vocabulary();
  EXPECT_EQ(known.categories.at("kind"), (Texts{"7", "NA", "b"}));
  EXPECT_EQ(column("n,KIND\n1,b\n2,NA\n3,7\n", "kind", {.vocabulary = known}), (Numbers{2, 1, 0}));
  const std::string more = "n,KIND\n1,b\n2,a\n";
  EXPECT_TRUE(refused(more, "kind", {"line 3", "'a'", "'7', 'NA', 'b'", "Unseen::Drop"}, {.vocabulary = known}));
  EXPECT_EQ(column(more, "kind", {.vocabulary = known, .unseen = Unseen::Drop}), Numbers{2});
  EXPECT_EQ(table_of(more, {.vocabulary = known, .unseen = Unseen::Add}).vocabulary(),
            (Vocabulary{{{"kind", {"7", "NA", "b", "a"}}}}));
  EXPECT_TRUE(refused("n,m\nx,1\n", "n", {"no such column"}, {.vocabulary = known}));
}

TEST(Csv, WindowsNeverSpanADroppedRow) {
  const CsvTable table = table_of("a,b\n1,10\n2,20\n3,30\n4,\n5,50\n6,60\n\n7,70\n8,80\n9,90\n10,100\n11,110\n",
                                  {.missing = Missing::Drop, .skip_lines = {11}});
  const Tensor x = table.matrix({"a", "b"});
  const Dataset windows = table.windows(2, {x, select(x, 1, 0)}, table["b"]);
  ASSERT_EQ(windows.size(), 3);
  const Tensors batch = *windows.batch(9).read().next();
  EXPECT_TRUE(same_bits(batch[0], Tensor({3, 2, 2}, {1, 10, 2, 20, 5, 50, 6, 60, 6, 60, 7, 70})));
  EXPECT_TRUE(same_bits(batch[1], Tensor({3, 2}, {1, 2, 5, 6, 6, 7})));
  EXPECT_EQ(batch[2].to_vector<double>(), (Numbers{30, 70, 80}));
  EXPECT_EQ(table.windows(2, x).size(), 6);
  EXPECT_EQ(sum((*windows.shuffle().batch(9).read().next())[2]).item(), 180);
  EXPECT_TRUE(throws<FileError>([&] { table.windows(4, x, table["b"]); }, {"shorter window"}));
  EXPECT_TRUE(throws<FileError>([&] { table.windows(INT64_MAX, x, table["b"]); }, {"shorter window"}));
  EXPECT_TRUE(throws<ShapeError>([&] { table.windows(2, slice(x, 0, {1})); }, {"9 rows"}));
}

TEST(Csv, SavedTextStaysTextAndNumbersReadBack) {
  const ScratchFile file("");
  save_csv(file.path(), {{"=name", Texts{"=1+1", "a,\"b\"", " @x"}}, {"value", Tensor({3}, {-0.1F, 1e-20F, 3})}});
  std::ostringstream text;
  text << std::ifstream(file.path()).rdbuf();
  EXPECT_EQ(text.str(), "'=name,value\n'=1+1,-0.1\n\"a,\"\"b\"\"\",1e-20\n' @x,3\n");
  EXPECT_EQ(load_csv(file.path())["value"].to_vector(), (std::vector<float>{-0.1F, 1e-20F, 3}));
  EXPECT_TRUE(throws<ShapeError>([&] { save_csv(file.path(), {{"a", Texts{"x"}}, {"b", zeros({2})}}); }, {"2 rows"}));
}

TEST(Csv, AnyBytesGiveATableOrAnError) {
  std::mt19937 random(2);
  const Texts pieces = {",", ",", ";", "\t", " ", "\n", "\n", "\r", "\"", "1", "234", ".", "-", "a", "NA", "#", "\xE2"};
  int tables = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string text = round % 2 == 0 ? "a,b\n1,2\n" : "";
    for (unsigned count = random() % 20; count > 0; --count) text += pieces[random() % pieces.size()];
    try {
      const CsvTable table = table_of(text, {.missing = static_cast<Missing>(round % 3)});
      for (const std::string& name : table.names()) ASSERT_EQ(sum(isfinite(table[name])).item(), table.rows()) << text;
      ++tables;
    } catch (const FileError& error) {
      ASSERT_NE(std::string(error.what()).find("load_csv: '"), std::string::npos);
    }
  }
  EXPECT_GT(tables, 50);
}

TEST(Csv, NothingDependsOnTheThreads) {
  // Most line breaks are in quotes, and what follows them looks like a row.
  std::string text = "a,note,b\r\n";
  Numbers ids;
  std::vector<int64_t> lines;
  constexpr int kRows = 9000;
  for (int row = 0; row < kRows; ++row) {
    const int id = row * 7919 % kRows;
    const bool is_missing = row % 100 == 99;
    text.append("the category " + std::to_string(10'000 + id)).append(",\"\r\nx,y,1\r\nx,y,2\r\n\",") +=
        is_missing ? "\r\n" : "1e-40\r\n";
    if (is_missing) continue;
    ids.push_back(id);
    lines.push_back(2 + 4 * row);
  }
  const int outer = thread_count();
  for (const int threads : {1, 2, 3}) {
    set_thread_count(threads);
    const CsvTable table = table_of(text, {.missing = Missing::Drop});
    EXPECT_EQ(table["a"].to_vector<double>(), ids);
    EXPECT_EQ(table.lines(), lines);
    EXPECT_EQ(table.run_starts(99).size(), kRows / 100);
    EXPECT_TRUE(same_bits(table.matrix({"b"}), Tensor({table.rows(), 1}, std::vector(ids.size(), 1e-40F))));
    EXPECT_TRUE(refused(text + "p,q,r,s\n", "a", {"line 36002"}));
    EXPECT_TRUE(refused(text, "b", {"line 398", "first of 90"}));
  }
  set_thread_count(outer);
}

/// The counts and the sums of all numbers and ids, row by row, are those of pandas 3.1.
TEST(Csv, PublicFilesGiveWhatPandasGives) {
  const std::string folder = TRAINER_SOURCE_DIR "/../shared/data/";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  struct Case {
    const char* name;
    Shape shape;
    double total;
  };
  for (const Case& each : std::initializer_list<Case>{
           {"air_quality.csv", {9357, 15}, 50431308.242699444},
           {"beijing_pm25.csv", {41757, 13}, 1063973067.7698439},
           {"occupancy_test.txt", {9752, 7}, 56589891.912265174},
           {"occupancy_train.txt", {8143, 7}, 39441698.63930863},
           {"vowels_test.txt", {6057, 12}, 2293.486569999986},
           {"vowels_train.txt", {4544, 12}, 2182.5476970000004},
           {"wine_quality.csv", {4898, 12}, 1021906.3140899951},
       }) {
    const CsvTable table = load_csv(folder + each.name, {.missing = Missing::Drop});
    const Tensor all = table.matrix(table.names(), DType::Float64);
    EXPECT_EQ(all.shape(), each.shape) << each.name;
    double total = 0;
    for (const double value : all.to_vector<double>()) total += value;
    EXPECT_EQ(total, each.total) << each.name;
  }
}

}  // namespace
}  // namespace trainer::test
