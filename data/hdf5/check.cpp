// The structures and their fields are those of the HDF5 File Format Specification.

#include "data/hdf5/check.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "data/hdf5/check_values.h"

namespace trainer::hdf5 {
namespace {

constexpr uint64_t kUndefined = UINT64_MAX;

using Reader = std::function<std::string(uint64_t address, uint64_t size)>;

void check_end(uint64_t end, uint64_t size) {
  if (end > size) fail<FileError>("it is cut off: it has {} of {} bytes. Save or copy it again.", size, end);
}

/// Returns the number of elements.
uint64_t check_space(Cursor space) {
  const uint64_t version = space.number(1);
  const uint64_t rank = space.number(1);
  const uint64_t flags = space.number(1);
  space.need((version == 1 || version == 2) && rank <= 32 && flags <= 1);
  const bool is_null = space.number(version == 1 ? 5 : 1) == 2 && version == 2;
  uint64_t count = is_null ? 0 : 1;
  for (uint64_t axis = 0; axis < rank; ++axis) space.need(!__builtin_mul_overflow(count, space.number(8), &count));
  space.take(flags * rank * 8);
  return count;
}

struct Type {
  enum Class : uint8_t { Integer = 0, Float = 1, Text = 3, Enum = 8, Variable = 9 };
  uint64_t kind;
  uint64_t size;
};

Type check_type(Cursor& type, bool is_base = false) {
  const uint64_t kind = type.number(1) & 15;
  const uint64_t details = type.number(3);
  const uint64_t size = type.number(4);
  type.need(size > 0 && (kind == Type::Integer || !is_base));
  if (kind == Type::Integer || kind == Type::Float) {
    type.need(size <= 16 && type.number(2) == 0 && type.number(2) <= 8 * size);
    type.take(kind == Type::Float ? 8 : 0);
  } else if (kind == Type::Variable) {
    type.need(size == 16 && (details & 15) == 1 && check_type(type, true).size == 1);
  } else if (kind == Type::Enum) {
    type.need((details & 0xffff) == 2 && check_type(type, true).size == size);  // NumPy's bool.
  } else {
    type.need(kind == Type::Text);
  }
  return {kind, size};
}

class Checker {
 public:
  Checker(Reader read, uint64_t size) : read_(std::move(read)), size_(size), unread_(2 * size) {}

  void run() {
    const std::string bytes = read_(0, std::min<uint64_t>(size_, 100));
    if (bytes.size() < 100) fail<FileError>("it is cut off: it ends too early. Save or copy it again.");
    Cursor start(bytes, 0);
    start.take(8);
    const uint64_t version = start.number(1);
    if (version > 1) return;
    start.take(4);
    start.need(start.number(1) == 8 && start.number(1) == 8);
    start.take(1);
    read_node_sizes(start);
    start.take(version == 0 ? 4 : 8);
    start.need(start.number(8) == 0 && start.number(8) == kUndefined);
    check_end(start.number(8), size_);
    start.need(start.number(8) == kUndefined);
    start.take(8);
    for (objects_ = {start.number(8)}; !objects_.empty();) {
      const uint64_t address = objects_.back();
      objects_.pop_back();
      if (seen_.insert(address).second) check_object(address);
    }
  }

  uint64_t check_data_object(uint64_t address) {
    is_model_ = false;
    const std::string bytes = load(0, 20);
    Cursor start(bytes, 0);
    start.take(8);
    if ((start.number(8) & 255) <= 1) read_node_sizes(start);  // The lowest byte is the version.
    check_object(address);
    Cursor({}, address).need(fill_bytes_ == 0 || type_bytes_ == 0 || fill_bytes_ == type_bytes_);
    return chunk_record_bytes_;
  }

 private:
  void read_node_sizes(Cursor& start) {
    most_symbols_ = 2 * start.number(2);
    most_children_ = 2 * start.number(2);
  }

  /// Structures do not overlap, so a budget of bytes also ends every cycle.
  std::string load(uint64_t address, uint64_t size) {
    Cursor({}, address).need(address <= size_ && size <= size_ - address && size > 0 && size <= unread_);
    unread_ -= size;
    return read_(address, size);
  }

  void check_object(uint64_t address) {
    const std::string prefix = load(address, 16);
    if (prefix.starts_with("OHDR")) return check_later_header(address, static_cast<uint8_t>(prefix[5]));
    Cursor header(prefix, address);
    header.need(header.number(1) == 1);
    header.take(7);
    for (std::vector<std::pair<uint64_t, uint64_t>> blocks{{address + 16, header.number(4)}}; !blocks.empty();) {
      const auto [start, size] = blocks.back();
      blocks.pop_back();
      const std::string bytes = load(start, size);
      for (Cursor block(bytes, start); block.left() > 0;) {
        const uint64_t kind = block.number(2);
        const uint64_t length = block.number(2);
        const bool is_shared = (block.number(4) & 2) != 0;
        block.need(!(is_shared && is_model_) && length % 8 == 0);
        Cursor message = block.take(length);
        if (kind != kContinuation) {
          if (!is_shared) check_message(kind, message);
          continue;
        }
        const uint64_t next = message.number(8);
        blocks.emplace_back(next, message.number(8));
      }
    }
  }

  /// The library takes memory for it before it can test its checksum.
  void check_later_header(uint64_t address, uint64_t flags) {
    const uint64_t place = address + 6 + ((flags & 32) != 0 ? 16 : 0) + ((flags & 16) != 0 ? 4 : 0);
    const std::string bytes = load(place, 1U << (flags & 3));
    Cursor size(bytes, place);
    size.need(size.number(bytes.size()) <= size_);
  }

  enum Message : uint8_t {
    kSpace = 1,
    kLinkIndex = 2,
    kType = 3,
    kOldFill = 4,
    kFill = 5,
    kLink = 6,
    kExternal = 7,
    kLayout = 8,
    kFilters = 11,
    kAttribute = 12,
    kContinuation = 16,
    kGroup = 17,
    kAttributeIndex = 21
  };

  void check_message(uint64_t kind, Cursor message) {
    if (kind == kOldFill) note_fill(message);
    if (kind == kFill) {
      const bool has_value = message.number(1) < 3 ? message.number(3) >> 16 != 0 : (message.number(1) & 32) != 0;
      if (has_value) note_fill(message);
    }
    if (kind == kLink) check_link(message);
    if (kind == kLinkIndex || kind == kAttributeIndex) check_index(message, kind == kLinkIndex ? 8 : 2);
    if (kind == kLayout) check_layout(message);
    if (kind == kExternal) check_external_files(message);
    if (kind == kGroup) {
      const uint64_t tree = message.number(8);
      check_group(tree, load_names(message.number(8)));
    }
    if (kind == kSpace) check_space(message);
    if (kind == kFilters) check_filters(message);
    if (kind == kType && !is_model_) type_bytes_ = check_any_type(message);
    if (!is_model_) return;
    if (kind == kType) check_type(message);
    if (kind == kAttribute) check_attribute(message);
  }

  void note_fill(Cursor message) {
    const uint64_t size = message.take(message.number(4)).left();
    if (size > 0 && (fill_bytes_ == 0 || size < fill_bytes_)) fill_bytes_ = size;
  }

  /// A heap and its trees, which are all absent or all there.
  void check_index(Cursor message, uint64_t counter_bytes) const {
    message.need(message.number(1) == 0);
    const uint64_t flags = message.number(1);
    message.take((flags & 1) * counter_bytes);
    const uint64_t heap = message.number(8);
    message.need(flags <= 3 && (heap == kUndefined || heap < size_));
    for (uint64_t trees = 1 + flags / 2; trees > 0; --trees)
      message.need(message.number(8) < size_ || heap == kUndefined);
  }

  /// If the library cannot read one of a group's links, it frees pointers that it never set.
  void check_link(Cursor message) {
    message.need(message.number(1) == 1);
    const uint64_t flags = message.number(1);
    const uint64_t type = message.number((flags & 8) != 0 ? 1 : 0);
    message.take((flags & 4) != 0 ? 8 : 0);
    const uint64_t encoding = message.number((flags & 16) != 0 ? 1 : 0);
    message.need(flags < 32 && (type <= 1 || type >= 64) && encoding <= 1);
    message.need(message.take(message.number(1U << (flags & 3))).left() > 0);
    if (type == 0) return objects_.push_back(message.number(8));
    message.need(message.take(message.number(2)).left() > 0);
  }

  /// The library reads their names as it opens the array, before it can be refused.
  void check_external_files(Cursor message) {
    message.take(4);
    const uint64_t room = message.number(2);
    const uint64_t count = message.number(2);
    const std::string names = load_names(message.number(8));
    message.need(count <= room);
    for (uint64_t i = 0; i < count; ++i)
      message.need(names.find('\0', message.take(24).number(8)) != std::string::npos);
  }

  void check_layout(Cursor message) {
    const uint64_t version = message.number(1);
    message.need(version >= 3 || !is_model_);
    uint64_t axes = version < 3 ? message.number(1) : 0;
    const uint64_t storage = message.number(1);
    if (storage == 0 && version >= 3) message.take(message.number(2));
    if (storage != 2) return;
    if (is_model_)
      fail<FileError>(
          "it has an array in chunks, which may be filtered, as Keras never writes. Undo that with h5repack -l CONTI "
          "-f NONE.");
    if (version > 3) return;
    if (version == 3) axes = message.number(1);
    message.take(version == 3 ? 8 : 13);
    message.need(axes >= 2);  // The last is the element's size.
    for (uint64_t axis = 0; axis < axes; ++axis) message.need((chunk_record_bytes_ = message.number(4)) > 0);
  }

  void check_attribute(Cursor message) {
    const uint64_t version = message.number(1);
    message.need((message.number(1) == 0 || version == 1) && version >= 1 && version <= 3);
    const uint64_t name_size = message.number(2);
    const uint64_t type_size = message.number(2);
    const uint64_t space_size = message.number(2);
    message.take(version == 3 ? 1 : 0);
    message.need(message.take(name_size, version == 1).has_zero());
    Cursor description = message.take(type_size, version == 1);
    const Type type = check_type(description);
    const uint64_t count = check_space(message.take(space_size, version == 1));
    message.need(count <= message.left() / type.size);
    for (uint64_t i = 0; type.kind == Type::Variable && i < count; ++i) {
      const uint64_t length = message.number(4);
      const uint64_t heap = message.number(8);
      const uint64_t index = message.number(4);
      if (heap == 0 && length == 0) continue;
      const std::map<uint64_t, uint64_t>& sizes = text_sizes(heap);
      message.need(sizes.contains(index) && sizes.at(index) == length && length <= unread_);
      unread_ -= length;
    }
  }

  /// Of the objects in a global heap.
  const std::map<uint64_t, uint64_t>& text_sizes(uint64_t address) {
    const auto [found, is_new] = heaps_.try_emplace(address);
    if (!is_new) return found->second;
    const std::string prefix = load(address, 16);
    Cursor header(prefix, address);
    header.expect("GCOL");
    header.take(4);
    const std::string bytes = load(address + 16, header.number(8) - 16);
    for (Cursor heap(bytes, address + 16); heap.left() >= 16;) {
      const uint64_t index = heap.number(2);
      heap.take(6);
      const uint64_t size = heap.number(8);
      heap.take(index == 0 ? size - 16 : size, true);  // The size of the free space includes its header.
      heap.need(index == 0 || found->second.emplace(index, size).second);
    }
    return found->second;
  }

  /// The content of a local heap.
  std::string load_names(uint64_t address) {
    const std::string prefix = load(address, 32);
    Cursor header(prefix, address);
    header.expect("HEAP");
    header.take(4);
    const uint64_t size = header.number(8);
    uint64_t free_block = header.number(8);
    std::string names = load(header.number(8), size);
    for (uint64_t count = 0; free_block != 1 && free_block != kUndefined; ++count) {
      Cursor block(names, address);
      block.take(free_block);
      free_block = block.number(8);
      block.need(block.number(8) <= block.left() + 16 && count < size);
    }
    return names;
  }

  void check_group(uint64_t root, const std::string& names) {
    const size_t last_zero = names.rfind('\0');
    const auto check_name = [&](Cursor& from, uint64_t size) {
      from.need(from.number(size) <= last_zero && last_zero < names.size());
    };
    // Each node with its level, where that of a list of symbols is -1.
    constexpr int64_t kAnyLevel = 256;
    for (std::vector<std::pair<uint64_t, int64_t>> nodes{{root, kAnyLevel}}; !nodes.empty();) {
      const auto [address, expected] = nodes.back();
      nodes.pop_back();
      const std::string prefix = load(address, 8);
      Cursor header(prefix, address);
      header.expect(expected < 0 ? "SNOD" : "TREE");
      const auto level = static_cast<int64_t>(header.number(2) >> 8);
      const uint64_t count = header.number(2);
      header.need(expected < 0 ? count <= most_symbols_
                               : count <= most_children_ && (expected == kAnyLevel || level == expected));
      const std::string bytes = load(address + 8, expected < 0 ? 40 * count : 24 + 16 * count);
      Cursor node(bytes, address + 8);
      node.take(expected < 0 ? 0 : 16);
      for (uint64_t i = 0; i < count; ++i) {
        check_name(node, 8);
        const uint64_t target = node.number(8);
        if (expected >= 0) {
          nodes.emplace_back(target, level - 1);
          continue;
        }
        const bool is_soft_link = (node.number(8) & 0xffffffff) == 2;
        Cursor scratch = node.take(16);
        is_soft_link ? check_name(scratch, 4) : objects_.push_back(target);
      }
      if (expected >= 0) check_name(node, 8);
    }
  }

  Reader read_;
  uint64_t size_;
  uint64_t unread_;
  bool is_model_ = true;
  uint64_t type_bytes_ = 0;
  uint64_t fill_bytes_ = 0;
  uint64_t chunk_record_bytes_ = 0;
  uint64_t most_symbols_ = UINT64_MAX;
  uint64_t most_children_ = UINT64_MAX;
  std::vector<uint64_t> objects_;
  std::set<uint64_t> seen_;
  std::map<uint64_t, std::map<uint64_t, uint64_t>> heaps_;
};

Reader reader_of(const numpy::FileSource& file, uint64_t base) {
  return [&file, base](uint64_t address, uint64_t size) {
    return numpy::FilePart(file, static_cast<int64_t>(base + address)).read_text(static_cast<int64_t>(size));
  };
}

}  // namespace

void check_structure(std::span<const std::byte> image) {
  const auto* bytes = reinterpret_cast<const char*>(image.data());
  Checker([=](uint64_t address, uint64_t size) { return std::string(bytes + address, size); }, image.size()).run();
}

void check_structure(const std::string& path) {
  const numpy::FileSource file(path);
  Checker(reader_of(file, 0), file.size()).run();
}

void check_root_header(const numpy::FileSource& file) {
  constexpr uint64_t kLongestStart = 76;
  const auto size = static_cast<uint64_t>(file.size());
  for (uint64_t base = 0; base + kLongestStart <= size; base = std::max<uint64_t>(2 * base, 512)) {
    const std::string bytes = reader_of(file, base)(0, kLongestStart);
    if (!bytes.starts_with("\x89HDF\r\n\x1a\n")) continue;
    Cursor start(bytes, base);
    start.take(8);
    const uint64_t version = start.number(1);
    start.take(version <= 1 ? 4 : 0);
    if (start.number(1) != 8 || start.number(1) != 8) return;
    start.take(version <= 1 ? 25 + 4 * version : 17);
    check_end(start.number(8), size);
    start.take(version <= 1 ? 16 : 0);
    check_header(file, base, start.number(8));
    return;
  }
}

uint64_t check_header(const numpy::FileSource& file, uint64_t base, uint64_t address) {
  return Checker(reader_of(file, base), file.size() - base).check_data_object(address);
}

}  // namespace trainer::hdf5
