#pragma once

#include <string>
#include <vector>

namespace cudag::detail {

using TableRow = std::vector<std::string>;

/// Lines whose columns line up: the first to the left, and the others to the right. Any text may be a cell.
std::string text_table(std::vector<TableRow> rows);

/// `raw` as one printable line.
std::string one_line(std::string_view raw);

/// `raw` as a JSON string, with its quotes.
std::string json_string(std::string_view raw);

}  // namespace cudag::detail
