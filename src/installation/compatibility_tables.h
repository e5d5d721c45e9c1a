#pragma once

#include <array>

#include "installation/compatibility.h"

// NVIDIA's release notes and support matrices, as data. A new release or GPU is one more row.
namespace gputrace::model::tables {

struct ToolkitRelease {
  int level;
  std::string_view driver;  // The Linux x86-64 driver that came with it.
  uint32_t ptx_version;
};

inline constexpr auto kToolkits = std::to_array<ToolkitRelease>({
    {8000, "367.48", 50},     {9000, "384.81", 60},     {9010, "390.46", 61},
    {9020, "396.26", 62},     {10000, "410.48", 63},    {10010, "418.39", 64},
    {10020, "440.33", 65},    {11000, "450.80.02", 70},  // The floor for all of 11.
    {11010, "455.23", 71},    {11020, "460.27.03", 72}, {11030, "465.19.01", 73},
    {11040, "470.42.01", 74}, {11050, "495.29.05", 75}, {11060, "510.39.01", 76},
    {11070, "515.43.04", 77}, {11080, "520.61.05", 78}, {12000, "525.60.13", 80},
    {12010, "530.30.02", 81}, {12020, "535.54.03", 82}, {12030, "545.23.06", 83},
    {12040, "550.54.14", 84}, {12050, "555.42.02", 85}, {12060, "560.28.03", 85},
    {12070, "565.57.01", 86},  // A driver with no toolkit of its own.
    {12080, "570.26", 87},    {12090, "575.51.03", 88}, {13000, "580.65.06", 90},
    {13010, "590.44.01", 91}, {13020, "595.45.04", 92}, {13030, "610.43.02", 93},
});

inline constexpr auto kArchitectures = std::to_array<Architecture>({
    {20, "Fermi", 3000, 8000},
    {21, "Fermi", 3020, 8000},
    {30, "Kepler", 4020, 10020},
    {32, "Kepler", 6000, 10020, true},
    {35, "Kepler", 5000, 11080},
    {37, "Kepler", 6050, 11080},
    {50, "Maxwell", 6000, 12090},
    {52, "Maxwell", 7000, 12090},
    {53, "Maxwell", 7050, 12090, true},
    {60, "Pascal", 8000, 12090},
    {61, "Pascal", 8000, 12090},
    {62, "Pascal", 8000, 12090, true},
    {70, "Volta", 9000, 12090},
    {72, "Volta", 9020, 12090, true},
    {75, "Turing", 10000, 0},
    {80, "Ampere", 11000, 0},
    {86, "Ampere", 11010, 0},
    {87, "Ampere", 11040, 0, true},
    {88, "Ampere", 13000, 0},
    {89, "Ada", 11080, 0},
    {90, "Hopper", 11080, 0},
    {100, "Blackwell", 12080, 0},
    {101, "Blackwell", 12080, 12090, true},
    {103, "Blackwell", 12090, 0},
    {107, "Rubin", 13040, 0},
    {110, "Blackwell", 13000, 0, true},
    {120, "Blackwell", 12080, 0},
    {121, "Blackwell", 12090, 0},
});

// Each row holds up to the next. Where its releases differ, it has the widest range among them, so
// that none is wrongly said to lack a GPU.
struct CudnnReleases {
  int major;
  int minor;
  int oldest_capability;
  int newest_capability;
  std::string_view last;
};

inline constexpr auto kCudnn = std::to_array<CudnnReleases>({
    {5, 0, 30, 62, "6.0"},
    {7, 0, 30, 75, "7.6"},
    {8, 0, 30, 86, "8.2"},
    {8, 3, 30, 90, "8.2"},
    {8, 9, 50, 90, "8.9"},
    {9, 0, 50, 90, "9.0"},
    {9, 1, 50, 120, "9.10"},
    {9, 11, 75, 121, "9.19"},
});
inline constexpr int kNewestCudnnMajor = 9;

}  // namespace gputrace::model::tables
