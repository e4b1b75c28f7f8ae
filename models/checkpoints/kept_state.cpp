#include <utility>

#include "core/fail.h"
#include "models/checkpoints/state_arrays.h"
#include "trainer/metrics.h"
#include "trainer/ops/random.h"

namespace trainer {
namespace {

void put(StateArrays& arrays, const std::string& path, const Tensor& tensor) {
  if (!arrays.by_name.emplace(path, tensor).second) fail<UsageError>("keep_state: '{}' is kept twice", path);
}

const Tensor& saved(const StateArrays& arrays, const std::string& path) {
  const auto found = arrays.by_name.find(path);
  if (found == arrays.by_name.end())
    fail<FileError>("it has no array '{}'. A keep_state must pass the same names every time.", path);
  return found->second;
}

template <class T>
void keep_list(StateArrays& arrays, const std::string& path, std::vector<T>& values) {
  const DeviceScope on_host(Device::cpu());
  if (!arrays.reading) return put(arrays, path, Tensor({std::ssize(values)}, values));
  values = saved(arrays, path).to_vector<T>();
}

template <class Stored, class T>
void keep_number(StateArrays& arrays, const std::string& path, T& value) {
  const DeviceScope on_host(Device::cpu());
  if (!arrays.reading) return put(arrays, path, Tensor({}, std::vector{static_cast<Stored>(value)}));
  value = static_cast<T>(saved(arrays, path).item<Stored>());
}

}  // namespace

bool KeptState::reading() const { return arrays_->reading; }

void KeptState::operator()(std::string_view name, bool& value) { keep_number<int64_t>(*arrays_, path_of(name), value); }
void KeptState::operator()(std::string_view name, int& value) { keep_number<int64_t>(*arrays_, path_of(name), value); }
void KeptState::operator()(std::string_view name, int64_t& value) {
  keep_number<int64_t>(*arrays_, path_of(name), value);
}
void KeptState::operator()(std::string_view name, float& value) { keep_number<float>(*arrays_, path_of(name), value); }
void KeptState::operator()(std::string_view name, double& value) {
  keep_number<double>(*arrays_, path_of(name), value);
}

void KeptState::operator()(std::string_view name, std::optional<double>& value) {
  std::vector<double> list(value ? 1 : 0, value.value_or(0));
  (*this)(name, list);
  value = list.empty() ? std::nullopt : std::optional(list.front());
}

void KeptState::operator()(std::string_view name, std::string& text) {
  std::vector<uint8_t> bytes(text.begin(), text.end());
  keep_list(*arrays_, path_of(name), bytes);
  if (reading()) text.assign(bytes.begin(), bytes.end());
}

void KeptState::operator()(std::string_view name, std::vector<int64_t>& values) {
  keep_list(*arrays_, path_of(name), values);
}
void KeptState::operator()(std::string_view name, std::vector<double>& values) {
  keep_list(*arrays_, path_of(name), values);
}

void KeptState::operator()(std::string_view name, Tensor& tensor) {
  bool defined = tensor.defined();
  (*this)(name, defined);
  const std::string path = path_of(name) + "/value";
  if (!defined) {
    tensor = {};
  } else if (!reading()) {
    put(*arrays_, path, tensor);
  } else if (const Tensor& value = saved(*arrays_, path);
             tensor.defined() && tensor.shape() == value.shape() && tensor.dtype() == value.dtype()) {
    tensor.assign(value);
  } else {
    tensor = value.to(current_device()).clone();
  }
}

void KeptState::operator()(std::string_view name, Tensors& tensors) {
  int64_t count = std::ssize(tensors);
  (*this)(name, count);
  if (reading() && (count < 0 || count > std::ssize(arrays_->by_name)))
    fail<FileError>("its list '{}' cannot have {} tensors", path_of(name), count);
  tensors.resize(count);
  KeptState list = within(name);
  for (int64_t i = 0; i < count; ++i) list(std::to_string(i), tensors[i]);
}

void KeptState::operator()(std::string_view name, const Tensor& tensor) {
  const std::string path = path_of(name);
  if (!tensor.defined()) fail<UsageError>("keep_state: '{}' is constant and undefined", path);
  if (!reading()) return put(*arrays_, path, tensor);
  const Tensor& value = saved(*arrays_, path);
  if (value.shape() != tensor.shape())
    fail<FileError>("its array '{}' has the shape {}, but this run needs {}", path, value.shape(), tensor.shape());
  tensor.assign(value);
}

void KeptState::operator()(std::string_view name, const Mean& mean) { (*this)(name, mean.sums_); }

void KeptState::operator()(std::string_view name, const RandomStream& stream) {
  if (!reading()) return put(*arrays_, path_of(name), stream.position());
  stream.set_position(saved(*arrays_, path_of(name)));
}

}  // namespace trainer
