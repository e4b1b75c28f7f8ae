#include "data/hdf5/types.h"

#include <algorithm>
#include <bit>

#include "core/fail.h"

namespace trainer::hdf5 {
namespace {

constexpr size_t kLongestNumber = 16;

H5T_class_t class_of(hid_t type) { return TRAINER_HDF5(H5Tget_class)(type); }
size_t size_of(hid_t type) { return TRAINER_HDF5(H5Tget_size)(type); }
Handle base_of(hid_t type) { return Handle(TRAINER_HDF5(H5Tget_super)(type)); }
Handle member_of(hid_t type, size_t member) { return Handle(TRAINER_HDF5(H5Tget_member_type)(type, member)); }
Handle copy_of(hid_t type) { return Handle(TRAINER_HDF5(H5Tcopy)(type)); }

void need(bool condition) {
  if (!condition) fail<FileError>("the description of its type is damaged");
}

std::vector<std::string> member_names(hid_t type) {
  std::vector<std::string> names(checked(TRAINER_HDF5(H5Tget_nmembers)(type)));
  for (size_t member = 0; member < names.size(); ++member) {
    char* name = TRAINER_HDF5(H5Tget_member_name)(type, member);
    if (name == nullptr) fail_with_cause();
    names[member] = name;
    TRAINER_HDF5(H5free_memory)(name);
  }
  return names;
}

bool is_number(H5T_class_t kind) {
  return kind == H5T_INTEGER || kind == H5T_FLOAT || kind == H5T_BITFIELD || kind == H5T_ENUM;
}

/// Whether the library describes it as it lies in the file, which it does not where it would hand out pointers.
bool has_fixed_layout(hid_t type) {
  const H5T_class_t kind = class_of(type);
  if (kind == H5T_ARRAY) return has_fixed_layout(base_of(type));
  if (kind == H5T_STRING) return TRAINER_HDF5(H5Tis_variable_str)(type) == 0;
  for (int member = 0; kind == H5T_COMPOUND && member < checked(TRAINER_HDF5(H5Tget_nmembers)(type)); ++member) {
    if (!has_fixed_layout(member_of(type, member))) return false;
  }
  return kind != H5T_VLEN && kind != H5T_REFERENCE;
}

/// A number with padding bits or an unusual format, which the library widens.
Field odd_number(hid_t type) {
  const size_t size = size_of(type);
  const size_t precision = TRAINER_HDF5(H5Tget_precision)(type);
  const size_t end = precision + checked(TRAINER_HDF5(H5Tget_offset)(type));
  need(precision > 0 && size <= kLongestNumber && end <= 8 * size);
  if (class_of(type) == H5T_FLOAT) {
    size_t sign = 0, exponent_at = 0, exponent = 0, mantissa_at = 0, mantissa = 0;
    checked(TRAINER_HDF5(H5Tget_fields)(type, &sign, &exponent_at, &exponent, &mantissa_at, &mantissa));
    need(sign < end && exponent > 0 && exponent < 32 && exponent_at + exponent <= end && mantissa > 0 &&
         mantissa_at + mantissa <= end);
    const bool is_short = size <= 4;
    return {{},
            numpy::find_encoding(is_short ? "f4" : "f8"),
            0,
            true,
            copy_of(memory_type(is_short ? DType::Float32 : DType::Float64))};
  }
  if (class_of(type) != H5T_INTEGER || precision > 64)
    fail<FileError>("it holds whole numbers of a kind that no tensor can");
  const bool is_short = precision < 32;
  const bool is_unsigned = !is_short && TRAINER_HDF5(H5Tget_sign)(type) == H5T_SGN_NONE;
  const hid_t wide =
      is_unsigned ? TRAINER_HDF5(H5T_NATIVE_UINT64_g) : memory_type(is_short ? DType::Int32 : DType::Int64);
  return {{}, numpy::find_encoding(is_unsigned ? "u8" : is_short ? "i4" : "i8"), 0, true, copy_of(wide)};
}

Field number(hid_t type) {
  const H5T_class_t kind = class_of(type);
  const size_t size = size_of(type);
  if (kind == H5T_ENUM) {
    Field field = number(base_of(type));
    need(!field.needs_library && std::cmp_equal(size, field.encoding.stored_size));
    if (size == 1 && member_names(type) == std::vector<std::string>{"FALSE", "TRUE"})
      field.encoding = numpy::find_encoding("b1");
    field.memory_type = copy_of(type);
    return field;
  }
  const H5T_order_t order = TRAINER_HDF5(H5Tget_order)(type);
  const bool is_plain = kind == H5T_BITFIELD ? std::has_single_bit(size) && size <= 8 : is_plain_number(type);
  if (!is_plain || order == H5T_ORDER_VAX) return odd_number(type);
  const bool is_signed = kind == H5T_INTEGER && TRAINER_HDF5(H5Tget_sign)(type) != H5T_SGN_NONE;
  const std::string code = fmt::format("{}{}{}", order == H5T_ORDER_BE ? '>' : '<',
                                       kind == H5T_FLOAT ? 'f'
                                       : is_signed       ? 'i'
                                                         : 'u',
                                       size);
  return {{}, numpy::find_encoding(code), 0, false, copy_of(type)};
}

Field numbers(hid_t type) {
  const H5T_class_t kind = class_of(type);
  if (is_number(kind)) return number(type);
  if (kind == H5T_COMPOUND) {
    const std::vector<std::string> names = member_names(type);
    fail<FileError>("it is a table. Add a slash and one of its fields: {}.", quoted_list(names));
  }
  if (kind != H5T_ARRAY) {
    fail<FileError>("it holds {}, which a tensor cannot. Save it as an array of numbers.",
                    kind == H5T_STRING ? "text"
                    : kind == H5T_VLEN ? "lists of different lengths"
                                       : "references, times or raw bytes");
  }
  const Handle base = base_of(type);
  Field field = numbers(base);
  std::vector<hsize_t> sizes(checked(TRAINER_HDF5(H5Tget_array_ndims)(type)));
  checked(TRAINER_HDF5(H5Tget_array_dims2)(type, sizes.data()));
  Shape shape;
  size_t bytes = size_of(base);
  for (const hsize_t size : sizes) {
    need(size > 0 && !__builtin_mul_overflow(bytes, size, &bytes));
    shape.push_back(static_cast<int64_t>(size));
  }
  need(bytes == size_of(type));
  field.shape = shape.append(field.shape);
  field.memory_type = Handle(TRAINER_HDF5(H5Tarray_create2)(field.memory_type, sizes.size(), sizes.data()));
  return field;
}

}  // namespace

Field find_field(hid_t record, std::span<const std::string> names) {
  if (names.empty()) return numbers(record);
  if (class_of(record) != H5T_COMPOUND) fail<FileError>("it has no field '{}', since it is not a table", names[0]);
  const std::vector<std::string> members = member_names(record);
  const size_t member = std::ranges::find(members, names[0]) - members.begin();
  if (member == members.size())
    fail<FileError>("the table has no field '{}'. It has {}.", names[0], quoted_list(members));

  const Handle type = member_of(record, member);
  const size_t offset = TRAINER_HDF5(H5Tget_member_offset)(record, member);
  need(offset + size_of(type) <= size_of(record));
  Field field = find_field(type, names.subspan(1));
  field.offset += static_cast<int64_t>(offset);
  field.needs_library |= !has_fixed_layout(record);
  Handle alone(TRAINER_HDF5(H5Tcreate)(H5T_COMPOUND, size_of(field.memory_type)));
  checked(TRAINER_HDF5(H5Tinsert)(alone, names[0].c_str(), 0, field.memory_type));
  field.memory_type = std::move(alone);
  return field;
}

size_t stored_size_of(hid_t type) {
  constexpr size_t kStoredText = 16;
  const H5T_class_t kind = class_of(type);
  size_t size = size_of(type);
  if (kind == H5T_STRING && TRAINER_HDF5(H5Tis_variable_str)(type) > 0) return kStoredText;
  if (kind == H5T_ARRAY) return size / std::max<size_t>(size_of(base_of(type)), 1) * stored_size_of(base_of(type));
  for (int member = 0; kind == H5T_COMPOUND && member < checked(TRAINER_HDF5(H5Tget_nmembers)(type)); ++member)
    size += stored_size_of(member_of(type, member)) - size_of(member_of(type, member));
  return size;
}

void list_numbers(hid_t type, const std::string& name, std::vector<std::string>& names) {
  if (class_of(type) == H5T_COMPOUND) {
    const std::vector<std::string> members = member_names(type);
    for (size_t member = 0; member < members.size(); ++member)
      list_numbers(member_of(type, member), name + "/" + members[member], names);
    return;
  }
  Handle element = copy_of(type);
  while (class_of(element) == H5T_ARRAY) element = base_of(element);
  if (is_number(class_of(element))) names.push_back(name);
}

std::string quoted_list(const std::vector<std::string>& names) {
  constexpr size_t kMostListed = 50;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i)
    text += fmt::format("{}'{}'", i == 0 ? "" : ", ", names[i]);
  if (names.size() > kMostListed) text += fmt::format(" and {} more", names.size() - kMostListed);
  return names.empty() ? "none" : text;
}

}  // namespace trainer::hdf5
