// Each kind of page has only some of these parts.

offerEnlarging();
offerPlacesOfCrops();
all("table.sortable").forEach(offerSorting);
if (review) offerMarks();
if (form) {
  offerFilters();
  offerSteps();
}
