#include "lower/passes.hpp"

namespace cudag::detail {

void choose_signal(Layout& layout) {
  for (std::size_t i = layout.items.size(); i-- > 0;) {
    Layout::Item& item = layout.items[i];
    if (item.role == Layout::Role::join) continue;
    item.signals =
        item.scope == 0 && item.form == Layout::Form::transfer_kernel && ordered_with_all(layout)[i];
    return;
  }
}

}  // namespace cudag::detail
