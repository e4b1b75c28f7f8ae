#include "data/csv/file.h"

#include <iconv.h>

#include <algorithm>
#include <cfenv>

#include "core/fail.h"
#include "core/own_threads.h"
#include "core/parallel.h"
#include "data/csv/eight_bytes.h"
#include "data/csv/text.h"
#include "data/numpy/source.h"

namespace trainer::csv {
namespace {

constexpr int64_t kMostBytes = int64_t{16} << 30;
/// For a last line end, too.
constexpr size_t kSpareBytes = kPadding + 1;

}  // namespace

int workers_for(int64_t bytes) { return static_cast<int>(std::clamp<int64_t>(bytes >> 17, 1, OwnThreads::workers())); }

void run_tasks(int workers, int64_t tasks, FunctionRef<void(int64_t task)> body) {
  parallel_ranges(workers, tasks, 1, [&](int64_t first, int64_t last) {
    std::fenv_t outer;
    std::fegetenv(&outer);
    const std::unique_ptr<std::fenv_t, int (*)(const std::fenv_t*)> restorer(&outer, std::fesetenv);
    std::fesetenv(FE_DFL_ENV);
    for (int64_t task = first; task < last; ++task) body(task);
  });
}

Text::Text(const std::string& path, const CsvOptions& options) {
  const numpy::FileSource file(path);
  const int64_t size = file.size();
  if (size > kMostBytes)
    fail<FileError>(
        "it has {} bytes, over the limit of 16 GiB for a table that is read whole. HDF5 files are streamed.", size);
  bytes_ = make_buffer<char>(size + kSpareBytes);
  parallel_ranges(workers_for(size), size, int64_t{2} << 20, [&](int64_t first, int64_t last) {
    numpy::FilePart(file, first).read(std::as_writable_bytes(std::span(bytes_.get() + first, last - first)));
  });
  view_ = {bytes_.get(), static_cast<size_t>(size)};
  if (options.encoding != "UTF-8") convert(options);
  if (view_.starts_with("\xEF\xBB\xBF")) view_.remove_prefix(3);
  if (view_.substr(0, 8).find('\0') != std::string_view::npos) {
    fail<FileError>("it is not {} text. Unpack an archive, export a workbook as CSV, or name the encoding, as in {}.",
                    options.encoding, spelled(options, "encoding", "UTF-16"));
  }
  trim_end(options.footer_lines.value_or(0));
}

void Text::convert(const CsvOptions& options) {
  iconv_t opened = iconv_open("UTF-8", options.encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1)
    fail<UsageError>("there is no encoding {}. `iconv -l` lists them.", shown(options.encoding));
  const std::unique_ptr<void, decltype(&iconv_close)> converter(opened, iconv_close);
  size_t unread = view_.size();
  size_t room = 3 * unread;
  Buffer<char> converted = make_buffer<char>(room + kSpareBytes);
  char* from = bytes_.get();
  char* to = converted.get();
  if (iconv(opened, &from, &unread, &to, &room) == static_cast<size_t>(-1)) {
    fail<FileError>("line {} is not {}. Name the file's encoding, as in {}.", std::count(converted.get(), to, '\n') + 1,
                    options.encoding, spelled(options, "encoding", "Windows-1252"));
  }
  view_ = {converted.get(), to};
  bytes_ = std::move(converted);
}

void Text::trim_end(int64_t footer_lines) {
  const auto last_filled = [&] { return view_.find_last_not_of(" \t\r\n,;"); };
  for (; footer_lines > 0 && last_filled() != std::string_view::npos; --footer_lines)
    view_ = view_.substr(0, view_.find_last_of("\r\n", last_filled()) + 1);
  const size_t line_end = last_filled() == std::string_view::npos ? 0 : view_.find_first_of("\r\n", last_filled());
  was_ended = line_end != std::string_view::npos;
  view_ = view_.substr(0, line_end);
  std::fill_n(bytes_.get() + (end() - bytes_.get()), kSpareBytes, '\n');
  view_ = {view_.data(), view_.size() + 1};
}

const char* Text::next_line(const char* byte) const {
  byte = std::find_if(byte, end(), ends_line);
  return byte == end() ? byte : byte + (byte[0] == '\r' && byte[1] == '\n' ? 2 : 1);
}

Place Text::find_line(int64_t line) const {
  Place place{view_.data(), 1};
  for (; place.line < line && place.byte != end(); ++place.line) place.byte = next_line(place.byte);
  return place;
}

int64_t count_lines(const char* first, const char* last) {
  const auto ends = [](const char* byte) -> uint8_t {
    return static_cast<int>(byte[0] == '\n') | (static_cast<int>(byte[0] == '\r') & static_cast<int>(byte[1] != '\n'));
  };
  // The compiler makes vectors of a loop with a fixed count.
  constexpr int kBlock = 128;
  int64_t count = 0;
  for (; last - first >= kBlock; first += kBlock) {
    uint8_t in_block = 0;
    for (int i = 0; i < kBlock; ++i) in_block += ends(first + i);
    count += in_block;
  }
  for (; first < last; ++first) count += ends(first);
  return count;
}

}  // namespace trainer::csv
