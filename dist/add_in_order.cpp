#include "dist/add_in_order.h"

#include "core/launch.h"

namespace trainer {

void add_in_order(const AddInOrder& addition) {
  static const Operation& named = operation(AddInOrder::kName);
  Call call;
  call.attributes = &addition;
  start_kernel(cpu_backend(), named, choose_kernel(cpu_backend(), named), call);
}

}  // namespace trainer
