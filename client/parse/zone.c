#include "parse/zone.h"

#include <strings.h>
#include <time.h>

/* The names in present use in the tz database, which gives all other zones as numbers. */
static const struct zone {
    const char *name;
    int minutes;
    const char *meanings; /* if there are several */
} zones[] = {
    {"ACDT", 630},
    {"ACST", 570},
    {"ADT", -180},
    {"AEDT", 660},
    {"AEST", 600},
    {"AKDT", -480},
    {"AKST", -540},
    {"AST", -240},
    {"AWST", 480},
    {"BST", 60},
    {"CAT", 120},
    {"CEST", 120},
    {"CET", 60},
    {"ChST", 600},
    {"EAT", 180},
    {"EDT", -240},
    {"EEST", 180},
    {"EET", 120},
    {"EST", -300},
    {"HDT", -540},
    {"HKT", 480},
    {"HST", -600},
    {"IDT", 180},
    {"JST", 540},
    {"KST", 540},
    {"MDT", -360},
    {"MEST", 120},
    {"MET", 60},
    {"MSK", 180},
    {"MST", -420},
    {"NDT", -150},
    {"NST", -210},
    {"NZDT", 780},
    {"NZST", 720},
    {"PDT", -420},
    {"PKT", 300},
    {"SAST", 120},
    {"SST", -660},
    {"WAT", 60},
    {"WEST", 60},
    {"WET", 0},
    {"WIB", 420},
    {"WIT", 540},
    {"WITA", 480},
    {"CDT", .meanings = "-0500 for North America or -0400 for Cuba"},
    {"CST", .meanings = "-0600 for North America, +0800 for China or -0500 for Cuba"},
    {"IST", .meanings = "+0530 for India, +0200 for Israel or +0100 for Ireland"},
    {"PST", .meanings = "-0800 for North America or +0800 for the Philippines"},
};

static const struct zone *find(const char *name) {
    for (size_t i = 0; i < ARRAY_LEN(zones); i++)
        if (strcasecmp(name, zones[i].name) == 0)
            return &zones[i];
    return NULL;
}

bool zone_is_known(const char *name) {
    return find(name) || strcasecmp(name, tzname[0]) == 0 || strcasecmp(name, tzname[1]) == 0;
}

int zone_offset(const char *name, int64_t near_sec, int64_t slack_sec, int *ret_sec,
                struct error *err) {
    const time_t instants[] = {near_sec, near_sec - slack_sec, near_sec + slack_sec};
    for (size_t i = 0; i < ARRAY_LEN(instants); i++) {
        struct tm local;
        if (localtime_r(&instants[i], &local) && strcasecmp(local.tm_zone, name) == 0) {
            *ret_sec = (int)local.tm_gmtoff;
            return 0;
        }
    }
    const struct zone *zone = find(name);
    if (!zone)
        return error_set(err, ERROR_INVALID,
                         "the local zone was not %s then; write an offset, such as +0100", name);
    if (zone->meanings)
        return error_set(err, ERROR_INVALID, "%s is the name of several zones; write %s", name,
                         zone->meanings);
    *ret_sec = zone->minutes * 60;
    return 0;
}
