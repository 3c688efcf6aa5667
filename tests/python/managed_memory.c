/* Linked in front of the stand-in driver, so that it takes any address for managed memory. */
int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, const void *data) {
    enum { IS_MANAGED = 8 };
    for (unsigned i = 0; i < count; i++) *(int *)values[i] = data && attributes[i] == IS_MANAGED;
    return 0;
}
