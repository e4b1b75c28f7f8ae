// A safetensors file is the length of a JSON header, that header, and then the arrays, little-endian and with no gaps.

#include "models/io/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/tensor_state.h"
#include "data/numpy/encoding.h"
#include "data/numpy/npy.h"
#include "dist/agreement.h"
#include "models/checkpoints/file.h"
#include "models/config/json.h"
#include "models/io/formats.h"
#include "ops/kernel/convert.h"

namespace trainer {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadata = "__metadata__";
constexpr size_t kMostArrays = 100'000;

struct TypeName {
  std::string_view own;
  std::string_view numpy;
};
// The first six are in the order of DType.
constexpr auto kTypes = std::to_array<TypeName>({{"F32", "<f4"},
                                                 {"F64", "<f8"},
                                                 {"I32", "<i4"},
                                                 {"I64", "<i8"},
                                                 {"U8", "u1"},
                                                 {"BOOL", "b1"},
                                                 {"F16", "<f2"},
                                                 {"I8", "i1"},
                                                 {"I16", "<i2"},
                                                 {"U16", "<u2"},
                                                 {"U32", "<u4"},
                                                 {"U64", "<u8"}});

/// A bfloat16 is the upper half of a float32.
void widen_bfloat16(const std::byte* stored, std::byte* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memset(values + 4 * i, 0, 2);
    std::memcpy(values + 4 * i + 2, stored + 2 * i, 2);
  }
}

numpy::Encoding encoding_of(const Config& entry, const std::string& name) {
  if (entry["dtype"] == "BF16") return {2, DType::Float32, widen_bfloat16, false};
  for (const TypeName& type : kTypes) {
    if (type.own == entry["dtype"].text) return numpy::find_encoding(type.numpy);
  }
  fail<FileError>("its array '{}' has the type {}, which is not supported", name, to_string(entry["dtype"]));
}

class SafetensorsFile : public ArrayStore {
 public:
  explicit SafetensorsFile(numpy::Source& source) : source_(source) {
    uint64_t length = 0;
    source_.read(std::as_writable_bytes(std::span(&length, 1)));
    if (length > static_cast<uint64_t>(std::min(source_.remaining(), kMostJsonBytes)))
      fail<FileError>("it is cut off, or not a .keras, HDF5 or safetensors file");
    header_ = parse_json(source_.read_text(static_cast<int64_t>(length)), kMostArrays);
    for (size_t i = 0; i < header_.keys.size(); ++i) {
      if (header_.keys[i] != kMetadata) add_entry(header_.keys[i], header_.items[i]);
    }
    std::sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) { return a.offsets < b.offsets; });
    int64_t end = 0;
    for (const Entry& entry : entries_) {
      if (entry.offsets[0] != end)
        fail<FileError>("it is damaged: '{}' does not start where another array ends", entry.name);
      end = entry.offsets[1];
    }
    if (end != source_.remaining())
      fail<FileError>("it is cut off or damaged: its arrays need {} bytes, and {} follow", end, source_.remaining());
  }

  const Config& metadata() const { return header_[kMetadata]; }

  /// Must come before `read`.
  void read_all() {
    for (const Entry& entry : entries_) values_[entry.name] = decoded(entry, source_);
  }

  /// `rest` holds what remains of the source.
  std::map<std::string, Tensor> view_all(std::span<char> rest) const {
    std::map<std::string, Tensor> views;
    for (const Entry& entry : entries_) {
      const std::span<char> bytes = rest.subspan(entry.offsets[0], entry.offsets[1] - entry.offsets[0]);
      numpy::TextSource source({bytes.data(), bytes.size()});
      visit_dtype(entry.encoding.dtype, [&]<class T>(T) {
        const bool lies_so = entry.encoding.is_verbatim && reinterpret_cast<uintptr_t>(bytes.data()) % sizeof(T) == 0;
        views[entry.name] = lies_so ? Tensor::borrow_while_alive(
                                          shapes_.at(entry.name),
                                          std::span(reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)))
                                    : decoded(entry, source);
      });
    }
    return views;
  }

  Tensor read(const std::string& name, DType dtype) const override { return cast(values_.at(name), dtype); }

 private:
  struct Entry {
    std::string name;
    numpy::Encoding encoding;
    std::vector<int64_t> offsets;
  };

  Tensor decoded(const Entry& entry, numpy::Source& source) const {
    Tensor tensor = empty(shapes_.at(entry.name), entry.encoding.dtype, Device::cpu());
    if (tensor.elements() > 0) numpy::read_elements(source, entry.encoding, host_elements(tensor), tensor.elements());
    return tensor;
  }

  void add_entry(const std::string& name, const Config& description) {
    Entry entry{name, encoding_of(description, name), {}};
    Shape shape;
    bool sound = decode(description["shape"], shape) && decode(description["data_offsets"], entry.offsets) &&
                 entry.offsets.size() == 2 && entry.offsets[0] >= 0 && entry.offsets[1] >= entry.offsets[0];
    int64_t bytes = entry.encoding.stored_size;
    for (const int64_t size : shape) sound = sound && size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes);
    if (!sound || bytes != entry.offsets[1] - entry.offsets[0] || !shapes_.emplace(name, shape).second)
      fail<FileError>("it is damaged: the shape and the offsets of '{}' do not agree", name);
    entries_.push_back(std::move(entry));
  }

  numpy::Source& source_;
  Config header_;
  std::vector<Entry> entries_;
  std::map<std::string, Tensor> values_;
};

}  // namespace

std::string safetensors_header(NamedTensors& arrays, Config metadata) {
  if (arrays.size() >= kMostArrays)
    fail<FileError>("it would have {} arrays, but the limit is {}", arrays.size(), kMostArrays - 1);
  Config header = Config::object().set(kMetadata, std::move(metadata));
  std::stable_sort(arrays.begin(), arrays.end(), [](const NamedTensor& a, const NamedTensor& b) {
    return element_size(a.tensor.dtype()) > element_size(b.tensor.dtype());
  });
  int64_t end = 0;
  for (const auto& [name, tensor] : arrays) {
    const int64_t start = std::exchange(end, end + tensor.elements() * element_size(tensor.dtype()));
    header.keys.push_back(name);
    header.items.push_back(Config::object()
                               .set("dtype", std::string(kTypes[static_cast<size_t>(tensor.dtype())].own))
                               .set("shape", encode(tensor.shape()))
                               .set("data_offsets", Config::list({start, end})));
  }
  std::string text = to_string(header);
  text.append((8 - text.size() % 8) % 8, ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{text.size()});
  return text.insert(0, length.data(), length.size());
}

Safetensors view_safetensors(std::span<char> file) {
  numpy::TextSource source({file.data(), file.size()});
  const SafetensorsFile parsed(source);
  return {parsed.metadata(), parsed.view_all(file.last(source.remaining()))};
}

void save_safetensors(const Model& model, AtomicFile& file) {
  LayerOrder order(&model.definition());
  const WeightLayout layout(model, order);
  NamedTensors arrays = layout.by_name();
  // Automatic names differ from one copy of a model to the next, so the header also says which weight has which name.
  Config names = Config::object();
  for (const NamedTensor& weight : layout.by_path()) names.set(weight.name, arrays[names.items.size()].name);
  file.append(safetensors_header(arrays, names));
  for (const NamedTensor& array : arrays) file.append(HostCopy(array.tensor).bytes);
}

void load_safetensors(const Model& model, const std::string& path) {
  numpy::FileSource source(path);
  SafetensorsFile file(source);
  LayerOrder order(&model.definition());
  const WeightLayout layout(model, order);
  NamedTensors targets = layout.by_name();
  if (is_checkpoint(file.metadata())) {
    verify_checkpoint(numpy::FileSource(path).read_text(INT64_MAX));
    targets = layout.by_path();
  }
  size_t place = 0;
  for (const NamedTensor& weight : layout.by_path()) {
    if (const Config& name = file.metadata()[weight.name]; !name.is_null()) targets[place].name = name.text;
    ++place;
  }
  check_fit(file, targets);
  check_none_left(file, targets);
  file.read_all();
  read_into(file, targets, true);
}

}  // namespace trainer
