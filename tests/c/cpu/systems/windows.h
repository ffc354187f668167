/* Stands in for Windows's header. */
typedef uint32_t DWORD;
enum { HKEY_LOCAL_MACHINE, RRF_RT_REG_QWORD };

static uint64_t played_midr;
static const DWORD *played_features; /* up to a 0 */

static int IsProcessorFeaturePresent(DWORD feature)
{
    const DWORD *present = played_features;
    while (*present && *present != feature)
        present++;
    return *present == feature; /* 0 too, which is no feature of Arm's */
}

static long RegGetValueA(int root, const char *key, const char *name, int types, DWORD *type,
                         void *value, const DWORD *size)
{
    assert_true(root == HKEY_LOCAL_MACHINE && types == RRF_RT_REG_QWORD && !type);
    assert_string_equal(key, "HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0");
    assert_string_equal(name, "CP 4000");
    memcpy(value, &played_midr, *size);
    return 0;
}
