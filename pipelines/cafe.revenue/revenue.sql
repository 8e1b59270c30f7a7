-- A left join, so that an item which is not on the menu fails the build instead of vanishing.
select day, category, sum(quantity) as items, sum(quantity * price) as revenue
from paid_sales
left join menu using (item)
group by day, category
