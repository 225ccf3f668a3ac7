#pragma once

constexpr int scale_count = 2;
