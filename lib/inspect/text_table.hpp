#pragma once

#include <string>
#include <vector>

namespace cudag::detail {

using TableRow = std::vector<std::string>;

/// Formats a table with the first column aligned left and the others right. A cell may hold any text.
std::string text_table(std::vector<TableRow> rows);

/// `raw` as one printable line.
std::string one_line(std::string_view raw);

/// `raw` as a JSON string, with its quotes.
std::string json_string(std::string_view raw);

}  // namespace cudag::detail
